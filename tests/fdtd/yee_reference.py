"""Maxwell's equations on Yee's grid, in float64, with the fields under their own names."""

import numpy as np


def ahead(field, axis):
    return np.roll(field, -1, axis) - field


def behind(field, axis):
    return field - np.roll(field, 1, axis)


def simulate(medium, taps):
    """The axial field at the taps, H² summed over time, and the energy after each step."""
    dt, gains = medium.time_step, medium.gains.astype(float)
    keep_x, keep_y = medium.column_dampings.T[:, None, :], medium.row_dampings.T[:, :, None]
    x_part, y_part, fx, fy, glow = np.zeros((5, len(gains), gains.shape[2]))
    epsilon = np.divide(dt, gains, out=np.zeros_like(gains), where=gains > 0)
    cells, traces, energies = tuple(taps.cells.T), [], []
    for drive in taps.drive:
        axial = x_part + y_part
        if medium.te:
            glow += axial**2
            ex = fx = keep_y[1] * (fx + gains[:, 1] * ahead(axial, 0))
            ey = fy = keep_x[1] * (fy - gains[:, 0] * ahead(axial, 1))
            x_part = keep_x[0] * (x_part - dt * behind(ey, 1))
            y_part = keep_y[0] * (y_part + dt * behind(ex, 0))
            energy = epsilon[:, 1] * ex**2 + epsilon[:, 0] * ey**2 + axial * (x_part + y_part)
        else:
            glow += fx**2 + fy**2
            hx = fx = keep_y[1] * (fx - dt * ahead(axial, 0))
            hy = fy = keep_x[1] * (fy + dt * ahead(axial, 1))
            x_part = keep_x[0] * (x_part + gains[:, 0] * behind(hy, 1))
            y_part = keep_y[0] * (y_part - gains[:, 0] * behind(hx, 0))
            ez = x_part + y_part
            next_hx, next_hy = hx - dt * ahead(ez, 0), hy + dt * ahead(ez, 1)
            energy = epsilon[:, 0] * ez**2 + hx * next_hx + hy * next_hy
        y_part[cells] += drive
        traces.append((x_part + y_part)[cells])
        energies.append(energy.sum() / 2)
    return np.array(traces), glow, np.array(energies)
