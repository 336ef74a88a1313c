"""The options of `rdf`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, WrapValidator, model_validator

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts, Flag, Several
from distpairs.base.units import in_units
from distpairs.jobs.options import (
    BinEdges,
    FrameRange,
    InputPath,
    PairJobOptions,
    Selected,
    TopologyPath,
    or_in_memory,
    spelled_or_typed,
)

_TYPED = PlainSerializer(spelled_or_typed)


def _text_or_array(value: Any, as_text: Any) -> Any:
    return as_text(value.lower()) if isinstance(value, str) else value


def _numbers_or_array(value: Any, as_numbers: Any) -> Any:
    is_plain = isinstance(value, list) and all(isinstance(word, str) for word in value)
    return as_numbers(value) if is_plain else value


class RdfOptions(PairJobOptions):
    """`trajectory` may be files, MDAnalysis's Universe or AtomGroup, ASE's atoms or a list of them,
    or an array [frame, atom, 3]. Lengths are in Å.

    >>> import numpy as np
    >>> gas = np.random.default_rng(0).uniform(0, 20, (10, 500, 3))
    >>> result = distpairs.rdf(gas, bins="lin:0:8:4", box=20, labels=["Ar", "Kr"] * 250)
    >>> round(float(result["g"][0, 1, -1]), 1)
    1.0
    """

    example = (
        "distpairs rdf run.xtc --topology run.tpr --bins lin:0:12:240 --exclude residue -o g.h5\n"
        'distpairs rdf run.dcd --topology run.psf --select "name SOD" --other-select "name OH2" '
        "--bins lin:0:10:200 --frames 101::5 -o sodium.h5\n"
        "distpairs rdf dump.melt --by type --bins lin:0:5:100 -o melt.h5"
    )

    trajectory: Annotated[
        Several[InputPath],
        WrapValidator(or_in_memory),
        _TYPED,
        Flag(positional=True),
        Accepts("Any"),
    ] = Field(description="XTC, TRR, DCD, NetCDF, a LAMMPS dump, XYZ, …; several follow each other")
    topology: TopologyPath = Field(
        None, description="what the atoms are: TPR, GRO, PSF, PRMTOP, PDB, LAMMPS data, …"
    )
    bins: Annotated[BinEdges, Flag("KIND:FIRST:LAST:N")] = Field(
        description="N bins in Å, spaced lin or log; or a file of edges"
    )
    select: Selected = Field(
        None, description='atoms in MDAnalysis\'s words, such as "name OW" (default: all)'
    )
    other_select: Selected = Field(
        None, description="the atoms to count around those (default: the same)"
    )
    by: Literal["element", "name", "type", "resname", "none"] = Field(
        "element", description="the labels: each pair of them gets its own g(r)"
    )
    centres: Literal["residue", "molecule"] | None = Field(
        None, description="pair the centres of mass of these, labelled by their names"
    )
    plane: Literal["xy", "yz", "xz", "none"] | None = Field(
        None, description="distances within this plane, and rings in place of shells"
    )
    labels: Annotated[Any, _TYPED, Flag(job_file_only=True), Accepts("ArrayLike | None")] = Field(
        None, description="one for each atom of a frame, in place of `by`"
    )
    exclude: Annotated[
        Literal["residue", "bonds", "molecule"] | None,
        WrapValidator(_text_or_array),
        _TYPED,
        Accepts("Literal['residue', 'bonds', 'molecule'] | ArrayLike | None"),
    ] = Field(None, description="leave out the pairs within a residue or molecule, or bonded ones")
    bonds_apart: Annotated[int, Flag("N")] = Field(
        1, ge=1, le=100, description="with --exclude bonds, pairs up to so many bonds apart"
    )
    frames: FrameRange = Field(None, description="from 1, with both ends (default: all)")
    blocks: Annotated[int, Flag("N")] = Field(
        5, ge=1, description="of consecutive frames, whose scatter gives the errors"
    )
    box: Annotated[
        Several[float] | None,
        WrapValidator(_numbers_or_array),
        _TYPED,
        Flag("SIDE"),
        Accepts("ArrayLike | None"),
    ] = Field(
        None,
        description="in place of the frames' own: one side, three sides, those and three angles, "
        "or the nine numbers of three vectors",
    )

    @model_validator(mode="before")
    @classmethod
    def _in_angstroms(cls, values: Any) -> Any:
        return in_units(values, "Angstrom", "bins", "box")

    @model_validator(mode="after")
    def _nothing_is_idle(self) -> Self:
        if self.bonds_apart != 1 and not (
            isinstance(self.exclude, str) and self.exclude == "bonds"
        ):
            raise InputError("bonds_apart needs exclude to be bonds")
        if self.labels is not None and self.by != "element":
            raise InputError("give either labels or by")
        if self.centres and self.by in ("name", "type"):
            raise InputError("centres are labelled by their own names, by resname, or by none")
        if self.centres and isinstance(self.exclude, str) and self.exclude == "bonds":
            raise InputError("centres have no bonds: exclude by residue or molecule")
        return self
