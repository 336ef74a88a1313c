"""How a result of `smear` is shown."""

from distpairs.jobs.result import Result

COLUMNS = ("plaquette", "plaquette_space", "plaquette_time", "unitarity")


def summary(result: Result) -> dict[str, str]:
    about = result.attributes
    lines = {"lattice": about["lattice"]}
    if about.get("input_checksum"):
        lines["checksum"] = f"{about['input_checksum']}, as the input states"
    lines["step"] = f"{'plaquette':>13}{'in space':>15}{'in time':>15}  unitarity"
    for step, row in enumerate(zip(*(result[name] for name in COLUMNS), strict=True)):
        lines[str(step)] = "{:13.10f}{:15.10f}{:15.10f}  {:.1e}".format(*row)
    if "output_checksum" in about:
        lines["output"] = "{format}, {bits} bits, checksum {output_checksum}".format(**about)
    return lines
