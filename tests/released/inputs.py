"""The inputs of the stored results and checkpoints. Those hash them, so no byte may change.

Every value is a whole number of thousandths or the like, from integer arithmetic alone.
"""

from itertools import islice


def draws(seed):
    """Whole numbers below a limit, from a linear congruential generator."""
    state = seed

    def below(limit):
        nonlocal state
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (state >> 33) % limit

    return below


def cloud(size, seed):
    """In a cube of side 10. `signed` has both signs, and spans nine decades."""
    below = draws(seed)
    rows = (
        f"{below(10000)}e-3,{below(10000)}e-3,{below(10000)}e-3,{500 + below(1000)}e-3,"
        f"{'+-'[below(2)]}{100 + below(900)}e{below(9) - 6},{'CNO'[below(3)]}\n"
        for _ in range(size)
    )
    return "x,y,z,w,signed,element\n" + "".join(rows)


def sky(size, seed):
    below = draws(seed)
    rows = (
        f"{300000 + below(100000)}e-4,{below(100000) - 20000}e-4,{500 + below(1000)}e-3,"
        f"{below(1000)}e-3\n"
        for _ in range(size)
    )
    return "ra,dec,w,z\n" + "".join(rows)


def atoms(size, seed):
    """An XYZ file, in a cube of side 12 Å."""
    below = draws(seed)
    rows = (
        f"{'CO'[below(2)]} {below(12000)}e-3 {below(12000)}e-3 {below(12000)}e-3\n"
        for _ in range(size)
    )
    return f"{size}\n\n" + "".join(rows)


def survey(size, seed, with_bits=False):
    below = draws(seed)
    rows = (
        f"{300000 + below(100000)}e-4,{below(100000) - 20000}e-4,{4000 + below(2000)}e-4,"
        f"{500 + below(1000)}e-3" + f",{below(2**30) | below(2**30) | 1}" * with_bits + "\n"
        for _ in range(size)
    )
    return "ra,dec,z,w" + ",bits" * with_bits + "\n" + "".join(rows)


def in_a_box(xyz):
    return xyz.replace("\n\n", '\nLattice="12 0 0 0 12 0 0 0 12"\n', 1)


def trajectory(size, frames, seed):
    below = draws(seed)
    rows = (
        f"{'CO'[k % 2]} {below(12000)}e-3 {below(12000)}e-3 {below(12000)}e-3\n"
        for _ in range(frames)
        for k in range(size)
    )
    return "".join(in_a_box(f"{size}\n\n") + "".join(islice(rows, size)) for _ in range(frames))


def write_inputs(folder):
    texts = {
        "cloud.csv": cloud(1200, seed=1),
        "cloud-randoms.csv": cloud(1500, seed=2),
        "sky.csv": sky(600, seed=3),
        "sky-randoms.csv": sky(1000, seed=4),
        "atoms.xyz": atoms(900, seed=5),
        "survey.csv": survey(700, seed=6, with_bits=True),
        "survey-randoms.csv": survey(1400, seed=7),
        "south.csv": sky(600, seed=8).replace("\n3", "\n13"),
        "south-randoms.csv": sky(1000, seed=9).replace("\n3", "\n13"),
        "mock.csv": sky(600, seed=10),
        "frames.xyz": trajectory(120, frames=12, seed=11),
        "glass.xyz": in_a_box(atoms(100, seed=12)),
        "glass.gr": "".join(f"{5 * k}e-2 {abs(k % 40 - 20) - 10}e-1\n" for k in range(1, 110)),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
