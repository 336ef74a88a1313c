"""Builds the model that a job's options describe."""

from pathlib import Path
from zlib import error as ZlibError

from distpairs.base.errors import InputError
from distpairs.base.extras import import_extra
from distpairs.io.paths import open_text, reason, require_text
from distpairs.pairs.index import periodic_box
from distpairs.scattering.atoms import Atoms, atomic_model
from distpairs.scattering.options import ScatterOptions
from distpairs.scattering.sampling import Filling
from distpairs.scattering.scatterers import Scatterers
from distpairs.scattering.xyz import read_xyz

_OF_SHAPES = ("points", "seed", "sampling", "overlap")
_OF_CRYSTALS = ("shape", "cells")
_OF_MACROMOLECULES = ("assembly", "waters")
_OF_ATOMS = ("frames", "box", "boundary")
MODEL_OPTIONS = _OF_SHAPES + _OF_CRYSTALS + _OF_MACROMOLECULES + _OF_ATOMS


def build_model(options: ScatterOptions) -> Scatterers:
    if options.model is None:
        if not options.shape:
            raise InputError("there is no model: give a structure file, or a --shape to fill")
        options.refuse(("cells", *_OF_MACROMOLECULES, *_OF_ATOMS), "a model of shapes")
        filling = Filling(
            options.shape, options.points, options.seed, options.sampling, options.overlap
        )
        return filling.model(options.shape)

    options.refuse(_OF_SHAPES, "atoms")
    if isinstance(options.model, Path):
        frames = read_structure(options.model, options)
    else:
        options.refuse(_OF_CRYSTALS + _OF_MACROMOLECULES, "atoms given as arrays")
        frames = list(options.model)
    if options.box is not None or options.boundary == "free":
        box = periodic_box(options.box)
        frames = [Atoms(one.positions, one.species, one.occupancies, box) for one in frames]
    if options.boundary == "periodic" and frames[0].box is None:
        raise InputError("the model has no periodic box: give --box")
    return atomic_model(_chosen_frames(frames, options.frames))


def read_structure(path: Path, options: ScatterOptions) -> list[Atoms]:
    """Every frame of a file, whose suffix tells its format."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    periodic = {"auto": None, "periodic": True, "free": False}[options.boundary]
    periodic = periodic if options.box is None else False
    try:
        if suffix in (".xyz", ".extxyz"):
            options.refuse(_OF_CRYSTALS + _OF_MACROMOLECULES, "an XYZ file")
            frames = read_xyz(path, periodic)
        elif suffix.rstrip("0123456789") in (".pdb", ".ent", ".cif", ".mmcif"):
            frames = _read_with_gemmi(path, suffix.endswith("cif"), periodic, options)
        else:
            path.stat()
            raise InputError(
                f"cannot tell the format of {path}: a model is .pdb, .cif or .xyz, or an earlier "
                "result in .h5. For a job file, use `distpairs run`"
            )
    except InputError:
        raise
    except (OSError, EOFError, ZlibError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot read {path}: {reason(error)}") from None
    if not frames:
        raise InputError(f"{path} has no atoms")
    return frames


def _read_with_gemmi(
    path: Path, is_cif: bool, periodic: bool | None, options: ScatterOptions
) -> list[Atoms]:
    gemmi = import_extra("gemmi", "scattering", "reading PDB and CIF files")
    from distpairs.scattering.crystals import cut_crystal
    from distpairs.scattering.macromolecules import read_mmcif, read_pdb

    with open_text(path) as stream:
        text = stream.read()
    require_text(path, text)
    choices = (options.assembly, options.waters == "keep", periodic)
    if not is_cif:
        options.refuse(_OF_CRYSTALS, "a PDB file")
        return read_pdb(path, text, *choices)
    for block in gemmi.cif.read_string(text):
        if block.find_values("_atom_site.Cartn_x"):
            options.refuse(_OF_CRYSTALS, "an mmCIF file")
            return read_mmcif(path, block, *choices)
        if block.find_values("_atom_site_fract_x"):
            options.refuse(_OF_MACROMOLECULES, "a crystal")
            return [cut_crystal(path, block, options.shape, options.cells)]
    raise InputError(f"{path} has no atoms: neither _atom_site.Cartn_x nor _atom_site_fract_x")


def _chosen_frames(frames: list[Atoms], choice: str | None) -> list[Atoms]:
    if choice is None:
        return frames[:1] if frames[0].box is None else frames
    if choice == "all":
        return frames
    numbers = [int(number) for number in choice.split(":")]
    if not 1 <= numbers[0] <= numbers[-1] <= len(frames):
        raise InputError(f"frames is {choice}, but the model has frames 1 to {len(frames)}")
    return frames[numbers[0] - 1 : numbers[-1]]
