"""Eye files and lists of names, as people and their tools save them."""

from pathlib import Path

import pytest

from fastgabor import InputError
from fastgabor.inputs.eye_files import EyeFile
from fastgabor.inputs.lists import read_list

EYES = ((70, 116), (122, 114.5))
NAMED = "left_eye_x,left_eye_y,right_eye_x,right_eye_y"


def located(tmp_path, text, paths):
    (tmp_path / "eyes").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [face.eyes for face in EyeFile(tmp_path / "eyes").locate(paths)]


@pytest.mark.parametrize(
    "text",
    [
        "a b 70 116 122 114.5\n",
        "a b 70,0 116,0 122,0 114,5\n",
        "a b,70,116,122,114.5,with glasses\n",
        "a b|70|116|122|114.5\n",
        '\ufeffname,x1,y1,x2,y2\r\n"a b.pgm",70,116,122,114.5\r\n,,,,\r\n',
        "Eyes\n\nname;x;y;x;y\na b;70,0;116;122;114,5;\n",
        "sep=;\nEyes of 2020;;;;\nname;lx;ly;rx;ry\na b;70,00;116;122;114,5\n",
        "# stem, eyes, nose, mouth\ns1\\a b.PGM\t70\t116\t122\t114.5\t90\t140\t90\t170",
        "# x and y of each eye, and then x and y of the nose\na b 70 116 122 114.5 90 140",
        "a b 70 116 122 114.5 96 140 75 165 117 164\n",
        "a b.pgm,ann,70,116,122,114.5,25,1\n",
        "file,a,b,c,d\na b,70,116,122,114.5\n",
        "name,x1,y1,x2,y2\na b,70,116,122,114.5,96,140\n",
        "name,x1,y1,x2,y2,conf\na b,70,116,122,114.5,0.99\n",
        "name,x1,y1,x2,y2,width,height\na b,70,116,122,114.5,250,150\n",
        "name,x1,x2,y1,y2\na b,70,122,116,114.5\n",
        "name,x1,x2,y1,y2\n,px,px,px,px\na b,70,122,116,114.5\n",
        "name,y2,x2,y1,x1\na b,114.5,122,116,70\n",
        "name\tlx\tly\trx\try\nc\t\t\t\t\na b\t70\t116\t122\t114.5\n",
        "# name x1 x2 y1 y2\na b 70 122 116 114.5\n",
        "Datei;Auge 1 Y;Auge 1 X;Auge 2 Y;Auge 2 X\na b;116;70;114,5;122\n",
        f"name,x,y,w,h,{NAMED}\na b,40,60,110,130,70,116,122,114.5\n",
        f"name,x1,y1,x2,y2,{NAMED}\na b,40,60,150,190,70,116,122,114.5\n",
        f"{NAMED},name,image_id\n70,116,122,114.5,Ann,a b\n",
        f"name,{NAMED}\na b,122,114.5,70,116\n",
        f"name,{NAMED}\nc,,,,\na b,70,116,122,114.5\nd,NaN,NaN,NaN,NaN\n",
        "File,RightEyeY,RightEyeX,LeftEyeY,LeftEyeX\na b,114.5,122,116,70\n",
        # pandas, with its index, and R.
        ",name,x1,y1,x2,y2\n0,a b,70,116,122,114.5\n",
        "Unnamed: 0,who,x1,y1,x2,y2\n0,a b,70,116,122,114.5\n",
        "\tname\tx1\ty1\tx2\ty2\n0\ta b\t70\t116\t122\t114.5\n",
        '"name" "x1" "y1" "x2" "y2"\n"1" "a b" 70 116 122 114.5\n',
        # CelebA, Kaggle and MTCNN.
        "1\nlefteye_x lefteye_y righteye_x righteye_y nose_x nose_y\na b.jpg 70  116 122 114.5 9 9",
        "left_eye_center_x,left_eye_center_y,left_eyebrow_inner_end_x,left_eyebrow_inner_end_y,"
        "right_eye_center_x,right_eye_center_y,file\n122,114.5,110,100,70,116,a b\n",
        "path,box,confidence,keypoints.left_eye.x,keypoints.left_eye.y,keypoints.right_eye.x,"
        'keypoints.right_eye.y\na b,"[40, 60, 110, 130]",0.99,70,116,122,114.5\n',
    ],
)
def test_eye_files_as_people_save_them(text, tmp_path):
    assert located(tmp_path, text, ["s1/a b.pgm", "s1/c.pgm"]) == [EYES, None]


def test_names_may_be_numbers_or_have_them(tmp_path):
    assert located(tmp_path, "0017 70 116 122 114.5", ["0017.pgm"]) == [EYES]
    assert located(tmp_path, "ann 2.pgm 70 116 122 114.5", ["ann 2.pgm"]) == [EYES]
    assert located(tmp_path, ",who,x,y,x,y\n0,17,70,116,122,114.5", ["17.pgm", "0.pgm"]) == [
        EYES,
        None,
    ]


def test_the_awkward_files(data):
    for path in (data / "awkward").glob("eyes-*.csv"):
        assert EyeFile(path).locate(["a.png"])[0].eyes == ((30, 50), (62, 51))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 70 116 122 114\nb 70 116 122\n", "line 2"),
        ("name;x;y;w;h;lx;ly;rx;ry\na;9;9;9;9;1 030;150;1 162,25;151\n", "line 2.*1 030"),
        ("a 1 70 116 122 114\n", "line 1"),
        ("a 70 116 122 114 96 140\nb 1 70 116 122 114\n", "line 2"),
        ("a 122 114 70 116\n", "left first"),
        ("a 70 116 122 114\na 71 116 122 114\n", "second, different"),
        ("a;1,070;116;1,122;114\n", "line 1.*1,070"),
        ("a 70 116 122 114\n".encode("utf-16"), "UTF-8"),
        ("name,lx,ly,rx,ry\nb,70,116,122,n/a\na,70,116,122,114\n", "line 2"),
        ("name,lx,ly,rx,ry\na,70,116,122,114\nb,70,116,122,114\nc,122,114,70,116", "line 4"),
        ("name,lx,ly,rx,ry\na,0.3,0.4,0.6,0.4\n", "pixels"),
        ("name,lx,ly,rx,ry\na,70,5,116,5,122,5,114,5\n", "line 2|apart|box"),
        ("name,x,y,w,h\na,10,80,90,95\n", "box"),
        ("name,xmin,ymin,xmax,ymax\na,10,12,90,107\n", "box"),
        ("name,nose_x,nose_y,mouth_x,mouth_y\na,46,70,49,95\n", "box"),
        ("name,x1,y1,x2,y2\na,10,12,90,107\n", "box"),
        ("a,10,12,80,95,30,50,62,51\n", "box"),
        ("a,10,80,80,95,30,118,62,119\n", "box"),
        ("a,1,0.99,170,116,222,114\n", "box"),
        ("\tname\tx1\ty1\tx2\ty2\n0\t17\t70\t116\t122\t114\n", "line 2"),
        (",nose,nose,eye,eye,eye,eye\n,x,y,x,y,x,y\na,90,140,70,116,122,114", "box"),
        (",0,1,2,3,4\n0,a.pgm,70,116,122,114.5\n", "line|box"),
        ("", "no line"),
        ("a 70 116 122 114\n", "could be"),
    ],
)
def test_ambiguous_eye_files_are_refused(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        located(tmp_path, text, ["s1/a.pgm", "s2/a.pgm"])


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffs/a.png\r\n\r\n"b, c.png"\r\n é.png ',
        "# my images\ns\\a.png\nb, c.png\n#old.png\n'é.png'\n",
        'sep=;\nFile name;\ns/a.png;\n"b, c.png";\né.png;\n;\n',
        ',path,label\n0,s/a.png,ann\n1,"b, c.png",bob\n2,é.png,eve\n',
        "s/a.png\ts\nb, c.png\tbob\ne\u0301.png\teve\n",
    ],
)
def test_lists_as_people_save_them(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["s/a.png", "b, c.png", "é.png"]
    Path("s").mkdir()
    for name in names:
        Path(name).touch()
    Path("list").write_bytes(text.encode())
    assert list(read_list("list")) == names


def test_a_listed_file_that_exists_is_never_reinterpreted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["images", "#1", "'a'", "b;", "b;c"]
    for name in [*names, "b"]:
        Path(name).touch()
    Path("list").write_text("\n".join([*names, "b,gone.png"]))
    assert list(read_list("list")) == [*names, "b,gone.png"]


def test_an_empty_list_is_refused(tmp_path):
    (tmp_path / "list").write_text("filename\n# none yet\n")
    with pytest.raises(InputError, match="lists no image"):
        list(read_list(tmp_path / "list"))
