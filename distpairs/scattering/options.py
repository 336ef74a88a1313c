"""The options of `scatter`, and those that `fit` shares."""

from collections.abc import Iterable, Mapping
from numbers import Real
from os import PathLike
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PositiveInt,
    WrapValidator,
    field_validator,
    model_validator,
)

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Flag, Several
from distpairs.base.units import in_units
from distpairs.catalogues.origins import InMemory
from distpairs.catalogues.recipes import Cut, Labels, Weights
from distpairs.jobs.options import (
    Box,
    Column,
    FrameRange,
    InputPath,
    PairJobOptions,
    QValues,
    Selected,
    TopologyPath,
    spelled_or_typed,
)
from distpairs.jobs.result import Result
from distpairs.scattering.atoms import Atoms, standard_name
from distpairs.scattering.factors import Radiation
from distpairs.scattering.shapes import AnyShape, Length

Sampling = Literal["sobol", "random"]
Overlap = Literal["add", "replace"]
Window = Literal["none", "lorch", "sphere"]

R_STEP, R_MAX = 0.02, 50.0  # Å, by default
PDF_Q_MIN = 1.0  # 1/Å, from which a particle's G(r) is made if nothing says otherwise
WIDE_ANGLE = 2.0  # 1/Å; a curve that ends below it says nothing of G(r)
MAX_R_STEPS = 1_000_000

_SHAPES, _CRYSTALS = "points seed sampling overlap", "shape cells"
_MACROMOLECULES, _ATOMS = "assembly waters", "frames box boundary topology select deuterate"
_SOLVENT = "d2o concentration excluded_volume hydration"
OF_POINTS = "weights labels where columns"
_OF_SPECIES = f"cells {_MACROMOLECULES} {_ATOMS} species b_factor q_damp r_max window pdf_q_min "
_OF_SPECIES += f"deuterium solvent {_SOLVENT}"
# The options that would do nothing, by the sort of model.
_IDLE = {
    "a model of shapes": f"{_OF_SPECIES} {OF_POINTS}",
    "a model of points": f"{_OF_SPECIES} {_SHAPES} shape",
    "atoms in vacuum": _SOLVENT,
    "atoms in water": "q_damp r_max window pdf_q_min",
    "a periodic box": "pdf_q_min",
    "atoms": f"{_SHAPES} {OF_POINTS} contrasts self_term",
    **dict.fromkeys(
        ["atoms given as arrays", "an XYZ file", "a trajectory"], f"{_CRYSTALS} {_MACROMOLECULES}"
    ),
    **dict.fromkeys(["a PDB file", "an mmCIF file"], _CRYSTALS),
    "a crystal": _MACROMOLECULES,
    "an earlier result": f"{_SHAPES} {_CRYSTALS} {_MACROMOLECULES} {_ATOMS} {OF_POINTS} "
    "bin_width bin_distance",
}


def _as_words(value: Any) -> Any:
    """A table as the NAME=VALUE words of a command line. A list of values is LOW:HIGH."""
    if isinstance(value, Mapping):
        spelled = (
            ":".join(map(str, v)) if isinstance(v, list | tuple) else v for v in value.values()
        )
        return [k if v is None else f"{k}={v}" for k, v in zip(value, spelled, strict=True)]
    return [str(word) for word in (value if isinstance(value, list | tuple) else [value])]


def is_row(item: Any) -> bool:
    """Or a column: of a table of points, as against a frame or a model."""
    return (
        isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and isinstance(item[0], Real)
    )


def _model(value: Any, as_path: Any) -> Any:
    frames = value if isinstance(value, list | tuple) else [value]
    if frames and all(isinstance(frame, Atoms) for frame in frames):
        return tuple(frames)
    if frames and isinstance(frames[0], str | PathLike) and frames is value:
        return list(map(as_path, frames))
    if isinstance(value, Result | np.ndarray) or hasattr(value, "universe"):
        return value
    if (frames is value and frames and is_row(frames[0])) or hasattr(value, "keys"):
        return InMemory(value)
    if frames and (isinstance(frames[0], np.ndarray) or hasattr(frames[0], "positions")):
        return list(frames)
    if not isinstance(value, str | PathLike | None):
        raise InputError(
            "expected a file, a table, a result, a trajectory or distpairs.Atoms(positions, "
            f"species), not {type(value).__module__}.{type(value).__name__}"
        )
    return as_path(value)


def astropy_q_unit(values: Mapping[str, Any]) -> str:
    """For the `q_unit` among options that are not yet checked."""
    return {"1/nm": "1/nm", "2theta": "deg"}.get(str(values.get("q_unit")).lower(), "1/Angstrom")


_WORDS = "str | Sequence[str] | Mapping[str, Any]"
Assignments = Annotated[list[str], BeforeValidator(_as_words), Accepts(_WORDS)]


def assignments(words: Iterable[str]) -> dict[str, str]:
    """NAME=VALUE words as a table. A word with no = is a value for the name ""."""
    return {name.strip(): value.strip() for name, _, value in (w.rpartition("=") for w in words)}


class ShapeJobOptions(PairJobOptions):
    """What `scatter` and `fit` share."""

    shape: Annotated[Several[AnyShape], Flag("KIND:KEY=VALUE,…")] = Field(
        [], description="shapes to fill or to cut a crystal by, such as sphere:radius=20"
    )
    weights: Weights = Field(
        None, description='of a table\'s points: a column, a formula such as "rho*v", or none'
    )
    labels: Labels = Field(None, description="a column that names their parts")
    self_term: bool = Field(
        True, description="Σ w²; leave it out of random points that sample a density (default: on)"
    )
    where: Cut = Field(None, description='keep the rows or voxels where, say, "density > 0.1"')
    columns: Annotated[Several[Column] | None, Flag("COL")] = Field(
        None, min_length=3, max_length=3, description="a table's x, y and z, in Å unless it says"
    )
    overlap: Overlap = Field("add", description="where shapes meet, add them or keep the later")
    sampling: Sampling = Field("sobol", description="how points fill the shapes")
    seed: Annotated[int, Flag("N")] = Field(0, ge=0, description="of those points")
    bin_width: Annotated[Length | None, Flag("Å")] = Field(
        None, description="of the distances (default: chosen for the accuracy)"
    )
    accuracy: float = Field(
        1e-3, ge=1e-10, lt=1, description="the error that binning may cause, relative to I(q)"
    )
    radiation: Radiation = Field("xray", description="for atoms; with none, each scatters as 1")
    species: Annotated[Assignments, Flag("OLD=NEW")] = Field(
        [], description="other ions or isotopes, such as H=D or Fe=Fe3+"
    )
    deuterate: Selected = Field(
        None, description='a selection, such as "chainID A", whose hydrogens are deuterium'
    )
    deuterium: Annotated[Assignments, Flag("[NAME=]SHARE"), Accepts(f"float | {_WORDS}")] = Field(
        [], description="the share of D in a species, or else in that selection or all hydrogens"
    )
    cells: Annotated[Several[PositiveInt] | None, Flag("N")] = Field(
        None, description="cut this many whole cells from a crystal, along a, b and c"
    )
    assembly: Annotated[str | None, Flag("NAME"), Accepts("str | int | None")] = Field(
        None,
        coerce_numbers_to_str=True,
        description="build this assembly, ncs for the MTRIX copies, or none (default: as written)",
    )
    waters: Literal["keep", "drop"] = Field(
        "keep", description="those in a PDB or mmCIF file (default: keep; in a solvent, drop)"
    )
    topology: TopologyPath = Field(
        None,
        description="what a trajectory's atoms are: TPR, GRO, PSF, PRMTOP, PDB, LAMMPS data, …",
    )
    select: Selected = Field(None, description="some of its atoms, in MDAnalysis's words")
    box: Box = Field(
        None,
        description="a periodic box: one side, three sides, or the nine numbers of three vectors",
    )
    boundary: Literal["auto", "periodic", "free"] = Field(
        "auto", description="whether the file's cell is a periodic box; auto: if the file says so"
    )
    solvent: Literal["none", "water"] = Field(
        "none",
        description="water adds hydrogens, the excluded volume and a hydration layer. Of a "
        "protein or nucleic acid, scatter asks which, and fit takes water",
    )
    d2o: Annotated[float, Flag("SHARE")] = Field(
        0, ge=0, le=1, description="of the solvent, for neutrons"
    )
    concentration: Annotated[float | None, Flag("MG/ML")] = Field(
        None, gt=0, description="puts a solution's I(q) on an absolute scale, in 1/cm"
    )

    @field_validator("cells")
    @classmethod
    def _three_counts(cls, cells: list[int] | None) -> list[int] | None:
        if cells is not None and len(cells) not in (1, 3):
            raise InputError(f"expected one or three numbers, not {len(cells)}")
        return cells and cells * (3 // len(cells))

    def require_radiation(self, usual: str = "xray") -> None:
        is_heavy = self.d2o or self.deuterium or self.deuterate is not None
        if is_heavy and usual != "neutron" and "radiation" not in self.model_fields_set:
            raise InputError(
                "X-rays see no difference in D₂O or deuterium: give --radiation neutron, or xray"
            )

    def refuse(self, names: str, model: str) -> None:
        """An option that would do nothing is a mistake."""
        for name in filter(self.model_fields_set.__contains__, names.split()):
            if not np.array_equal(getattr(self, name), type(self).model_fields[name].default):
                raise InputError(f"{name} does not apply to {model}")


class ScatterOptions(ShapeJobOptions):
    """`model` may be `Atoms`, a list of them as frames, an array or table of points with `weights`
    and `labels`, or an earlier result, which is not counted again. With no model, `shape` is
    filled with pseudo-electrons. NAME=VALUE words may be a dict.

    >>> water = distpairs.Atoms([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]], ["O", "H", "H"])
    >>> result = distpairs.scatter(water, q="0:25:251", b_factor={"H": 2})
    >>> round(result["intensity"][0])  # its 10 electrons, squared
    100
    """

    example = (
        "distpairs scatter protein.pdb --solvent water --q 0.005:0.5:200 -o protein.h5\n"
        "distpairs scatter gold.cif --shape sphere:radius=20 --q 0.05:25:500 -o gold.h5\n"
        "distpairs scatter gold.h5 --radiation neutron -o gold-neutron.h5\n"
        "distpairs scatter beads.csv --weights b --labels part -o beads.h5\n"
        "distpairs scatter --shape cylinder:radius=20,length=100 -o rod.h5"
    )

    model: Annotated[
        InputPath | None,
        WrapValidator(_model),
        PlainSerializer(spelled_or_typed),
        Flag(positional=True),
        Accepts("str | Path | Atoms | Sequence[Atoms] | Result | Any"),
    ] = Field(
        None,
        description="a PDB, mmCIF, crystal CIF or XYZ file, a trajectory, a table of points, a "
        "CCP4 or MRC map, or an earlier result",
    )
    q: Annotated[QValues | None, Flag("FIRST:LAST:N")] = Field(
        None,
        description="N values, or a file of them (default: 0.05:25:500 for atoms, or 0:0.5:501)",
    )
    q_unit: Literal["1/A", "1/nm", "2theta"] = Field("1/A", description="2theta is in degrees")
    wavelength: Annotated[Length | None, Flag("Å")] = Field(
        None, description="for 2theta, and for neutrons on strong absorbers"
    )
    b_factor: Annotated[Assignments, Flag("[NAME=]Å²"), Accepts(f"float | {_WORDS}")] = Field(
        [], description="Debye–Waller B, for all atoms or by species (default: 0)"
    )
    excluded_volume: Annotated[float, Flag("FACTOR")] = Field(
        1, ge=0, le=2, description="scales the radii of the water that atoms displace"
    )
    hydration: Annotated[float, Flag("SHARE")] = Field(
        0.02, ge=-1, le=1, description="by which the layer is denser than the bulk"
    )
    contrasts: Annotated[Assignments, Flag("NAME=VALUE")] = Field(
        [], description="other contrasts for the layers of shapes, or the labels of points"
    )
    points: Annotated[int, Flag("N")] = Field(
        50_000, ge=8, le=100_000_000, description="pseudo-electrons in the shapes"
    )
    frames: FrameRange = Field(
        None,
        description="models or frames to average, from 1 (default: all)",
    )
    bin_distance: Literal["auto", "mean", "centre"] = Field(
        "auto", description="what stands for a bin; auto: mean for atoms and lattices"
    )
    r_step: Annotated[Length | None, Flag("Å")] = Field(
        None, description="of p(r), g(r) and G(r) (default: 0.02, or a given --bin-width)"
    )
    r_max: Annotated[Length | None, Flag("Å")] = Field(
        None, description="where G(r) ends (default: 50; in a box, half its shortest side)"
    )
    q_damp: Annotated[float, Flag("1/Å")] = Field(0, ge=0, description="damps G(r)")
    pdf_q_min: Annotated[float | None, Flag("1/Å")] = Field(
        None, ge=0, description="where a particle's G(r) starts in q (default: past its own peak)"
    )
    window: Window = Field(
        "none", description="against ripples: of S(q) and I(q) in a box, and else of G(r)"
    )

    @model_validator(mode="before")
    @classmethod
    def _convert_quantities(cls, values: dict[str, Any]) -> dict[str, Any]:
        return in_units(in_units(values, astropy_q_unit(values), "q"), "Angstrom", "box")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.q_unit == "2theta" and self.wavelength is None:
            raise InputError("q in 2theta needs a wavelength")
        if self.q_unit != "1/A" and self.q is None:
            raise InputError(f"q_unit is {self.q_unit}, but q is not given")
        if self.box is not None and self.boundary == "free":
            raise InputError("a box is periodic, but boundary is free")
        if (steps := (self.r_max or R_MAX) / (self.r_step or R_STEP)) > MAX_R_STEPS:
            raise InputError(f"r_max / r_step is {steps:.2g}, and at most {MAX_R_STEPS:,}")
        return self

    @property
    def renamed(self) -> list[str]:
        """The names that `species` explains, whose elements are therefore not guessed."""
        return [standard_name(name) for name in assignments(self.species)]

    @property
    def keeps_waters(self) -> bool:
        """A hydration layer stands for them, unless they are asked for."""
        return self.waters == "keep" and (
            self.solvent == "none" or "waters" in self.model_fields_set
        )

    def refuse_for(self, model: str) -> None:
        self.refuse(_IDLE[model], model)
