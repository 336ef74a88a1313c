import h5py
import numpy as np
import pytest

from distpairs import DistpairsWarning, InputError
from distpairs.scattering.measured import read_curve

ROWS = np.array([[0.01, 9.5, 0.5, 0.001], [0.02, 7.0, 0.25, 0.0], [0.03, -1.0, 0.75, 0.003]])
IN_NM = ROWS * [10, 1, 1, 10]


def columns(curve):
    return np.column_stack([curve.q, curve.intensity, curve.sigma, curve.dq])


def text(rows, separator=" "):
    return "".join(separator.join(f"{value:g}" for value in row) + "\n" for row in rows)


def cansas(*curves):
    row = '<Idata><Q unit="1/nm">{}</Q><I>{}</I><Idev>{}</Idev><Qdev unit="1/nm">{}</Qdev></Idata>'
    data = ("".join(row.format(*values) for values in rows) for rows in curves)
    entries = "".join(f"<SASentry><SASdata>{rows}</SASdata></SASentry>" for rows in data)
    return f'<SASroot xmlns="urn:cansas1d:1.1">{entries}</SASroot>'


@pytest.mark.parametrize(
    "content",
    [
        text(ROWS),
        "Sample 7\n 3 0 0 0 1 3 0\n 0 0 0 0\n 3 (F12.5,2E16.6)\n" + text(ROWS),
        "Q (1/nm);I;dI;dQ\n" + text(IN_NM, ";"),
        "# q(nm^-1) counts noise width\n" + text(IN_NM),
        "# pyFAI\n#  q_nm^-1   I   sigma   dq\n" + text(IN_NM),
        "# pyFAI\n#  q_A^-1   I   sigma   dq\n" + text(ROWS),
        ",q/nm-1,I,err,dq\n" + text(np.column_stack([range(3), IN_NM]), ","),
        "q_nm^-1,I,sigma,dq\n-,-,-,-\n" + text(IN_NM, ","),
        "# X , Y , E , DX Distribution=true\n1\n" + text(ROWS, ","),
        "LABEL: a\nMON CNT  LAMBDA  DET ANG  DET DIST  TRANS  THICK  AVE  STEP\n"
        "1e+08  6  0  13  0.9  0.1  C  1\nSAM: a.raw\n" + text(np.hstack([ROWS, ROWS[:, :2]])),
        "dq,sigma,Intensity,q\n" + text(ROWS[:, ::-1], ","),
    ],
)
def test_text_gives_all_rows_and_only_rows(tmp_path, content):
    (tmp_path / "curve.txt").write_text(content)
    np.testing.assert_allclose(columns(read_curve(tmp_path / "curve.txt")), ROWS)


def test_a_unit_in_the_title_is_pointed_out(tmp_path):
    path = tmp_path / "curve.chi"
    path.write_text("a.tif: Q-Space Scan\nQ (Inverse Nanometres)\nIntensity\n 3\n" + text(IN_NM))
    with pytest.warns(DistpairsWarning, match="mentions Inverse Nanometres.*--q-unit"):
        read_curve(path)
    np.testing.assert_allclose(columns(read_curve(path, "1/nm")), ROWS)


def test_cansas_xml(tmp_path):
    path = tmp_path / "curve.xml"
    path.write_text(cansas(2 * IN_NM, IN_NM))
    np.testing.assert_allclose(columns(read_curve(path, entry=2)), ROWS)
    with pytest.raises(InputError, match="--entry, from 1 to 2"):
        read_curve(path)


@pytest.mark.parametrize("key", ["canSAS_class", "NX_class"])
def test_nxcansas(tmp_path, key):
    with h5py.File(tmp_path / "curve.h5", "w") as file:
        data = file.create_group("sasentry01/sasdata01")
        data.attrs.update({"NX_class": "NXdata", "signal": "I"} | {key: np.bytes_("SASdata")})
        for name, values in zip(("Q", "I", "errors", "widths"), IN_NM.T, strict=True):
            data[name] = values
        data["Q"].attrs.update(units="1/nm", resolutions="widths")
        data["I"].attrs["uncertainties"] = "errors"
    np.testing.assert_allclose(columns(read_curve(tmp_path / "curve.h5")), ROWS)


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("apoferritin.txt", 395, [0.0055, 0.6648618, 0.1143732, 8.935321e-4]),
        ("Ludox_silica.xml", 92, [0.00714, 226.539, 1.93973, 0.00144239]),
        ("agbe_saxs.dat", 205, [0.0471101, 0.424307, 0.113401, 0]),
        ("carbon_sphere_waxs.dat", 20_000, [0.001, 3939908.9275, np.nan, 0]),
    ],
)
def test_public_curves(shared_data, name, rows, first):
    curve = columns(read_curve(shared_data / "curves" / name))
    assert len(curve) == rows
    np.testing.assert_allclose(curve[0], first)


def test_a_column_of_flags_is_not_a_resolution(shared_data):
    with pytest.warns(DistpairsWarning, match="fourth column"):
        curve = columns(read_curve(shared_data / "curves" / "2epe.dat"))
    assert len(curve) == 104
    np.testing.assert_allclose(curve[0], [9.81300045e-3, 6.67934353e-3, 1.33646582e-3, 0])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "1\n2\n3\n", "columns of q and I"),
        ("a.txt", "0.1 1\n-0.2 1\n", "q in row 2"),
        ("a.txt", "q(degrees) I\n0.1 1\n", "neither 1/Å nor 1/nm"),
        ("a.txt", "2theta I\n10 1\n20 1\n", "angles"),
        ("a.txt", "# 2th_deg I sigma\n10 1 1\n20 1 1\n", "2th_deg, not q"),
        ("a.xml", "<SASroot>", "cannot read"),
        ("a.xml", "<other/>", "no canSAS curve"),
    ],
)
def test_bad_curves_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_curve(tmp_path / name)
