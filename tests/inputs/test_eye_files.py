"""Eye files, as people and their tools save them."""

import pytest

from fastgabor import InputError
from fastgabor.inputs.eye_files import EyeFile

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
        "# stem and eyes\ns1\\a b.PGM\t70\t116\t122\t114.5",
        "a b.pgm,ann,70,116,122,114.5\n",
        "# A remark.\n" * 200 + "a b;70;116;122;114.5\n",
        "y1,x1,y2,x2\na b,116,70,114.5,122\n",
        "file,a,b,c,d\na b,70,116,122,114.5\n",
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


@pytest.mark.parametrize(
    "text",
    [
        "# stem, eyes, nose, mouth\ns1\\a b.PGM\t70\t116\t122\t114.5\t90\t140\t90\t170",
        "# x and y of each eye, and then x and y of the nose\na b 70 116 122 114.5 90 140",
        "a b 70 116 122 114.5 96 140 75 165 117 164\n",
        "a b.pgm,ann,70,116,122,114.5,25,1\n",
        "name,x1,y1,x2,y2\na b,70,116,122,114.5,96,140\n",
        "a,10,12,80,95,30,50,62,51\n",
        "a,10,80,80,95,30,118,62,119\n",
        "a,1,0.99,170,116,222,114\n",
        ",nose,nose,eye,eye,eye,eye\n,x,y,x,y,x,y\na,90,140,70,116,122,114",
        "name,x1,y1,x2,y2,x3,y3\na b,70,116,122,114.5,96,140\n",
    ],
)
def test_further_numbers_need_a_header_that_names_the_eyes(text, tmp_path):
    with pytest.raises(InputError, match="title the columns name, left_eye_x"):
        located(tmp_path, text, ["a b.pgm"])


def test_ferets_own_file_needs_no_header(tmp_path):
    (tmp_path / "coords.3368").write_text("a 70 116 122 114.5 96 140 96 170\nb 70 116 122 114.5")
    faces = EyeFile(tmp_path / "coords.3368").locate(["a.tif.bz2", "b.tif"])
    assert [face.eyes for face in faces] == [EYES, EYES]


def test_the_longest_listed_end_of_a_path_counts(tmp_path):
    text = "1 10 20 30 20\nann/1 70 116 122 114.5"
    paths = ["set/ann/1.png", "set/joann/1.png", "set/ann/1.png"]
    assert located(tmp_path, text, paths) == [EYES, ((10, 20), (30, 20)), EYES]


def test_the_awkward_files(data):
    for path in (data / "awkward").glob("eyes-*.csv"):
        assert EyeFile(path).locate(["a.png"])[0].eyes == ((30, 50), (62, 51))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 70 116 122 114\nb 70 116 122\n", "line 2"),
        ("name;x;y;w;h;lx;ly;rx;ry\na;9;9;9;9;1 030;150;1 162,25;151\n", "line 2.*1 030"),
        ("a 1 70 116 122 114\n", "line 1"),
        ("a 70 116 122 114\nb 1 70 116 122 114\n", "line 2"),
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
        ("\tname\tx1\ty1\tx2\ty2\n0\t17\t70\t116\t122\t114\n", "line 2"),
        (",0,1,2,3,4\n0,a.pgm,70,116,122,114.5\n", "line|box"),
        ("", "no line"),
        ("a 70 116 122 114\n", "could be"),
    ],
)
def test_ambiguous_eye_files_are_refused(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        located(tmp_path, text, ["s1/a.pgm", "s2/a.pgm"])
