"""The inputs of the stored results and checkpoints. Those hash them, so no byte may change.

Every value is a whole number of thousandths or the like, from integer arithmetic alone.
"""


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


def write_inputs(folder):
    texts = {
        "cloud.csv": cloud(1200, seed=1),
        "cloud-randoms.csv": cloud(1500, seed=2),
        "sky.csv": sky(600, seed=3),
        "sky-randoms.csv": sky(1000, seed=4),
        "atoms.xyz": atoms(900, seed=5),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
