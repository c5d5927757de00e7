import pytest

from mpu_action.errors import InputError
from mpu_action.labels import lists
from mpu_action.labels.lists import HMDB51_CLASSES, ListedClip, recording_of
from mpu_action.text import read_json, read_text


def read_list(file, classes):
    names = [f"class {label}" for label in range(classes)] if isinstance(classes, int) else classes
    return lists.read_list(file, names, file.parent, None, print)


def read_class_names(file):
    return lists.read_class_names(file, None, print)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return tmp_path / "list.txt"

    return save


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_reads_the_same_however_it_was_saved(saved, encoding, line_end):
    text = "café – 1\nnaïve 2\n"
    assert read_text(saved(text.replace("\n", line_end), encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n\x1a", "开会", "\x0b\x1f"])  # the last byte of 会 may be that of Ctrl-Z
def test_the_last_bytes_of_unicode_change_nothing(saved, encoding, end):
    notes, text = [], "clips/a.mp4,run\n" * 20 + "clips/b.mp4," + end
    assert read_text(saved(text, encoding), None, notes.append) == text.rstrip("\x1a") and not notes


def csv_of(*labels):
    return "path;label\n" + "".join(f"clips/take_{n}.mp4;{labels[n % len(labels)]}\n" for n in range(12))


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["tracción", "Liegestütz"]),
        ("cp1252", ["corde à sauter", "s’asseoir", "élévation"]),
        ("cp1252", ["marcher", "courir", "corde à sauter"]),
        ("cp1252", ["å gå", "løpe"]),
        ("cp1252", ["flexão", "rotação 90°"]),
        ("cp1252", ["run", "café"]),
        ("cp1251", ["подтягивание", "отжимание"]),
        ("gb18030", ["引体向上", "跑步"]),
        ("cp932", ["腕立て伏せ", "走る"]),
    ],
)
def test_a_guessed_encoding_is_said(saved, encoding, labels):
    notes, text = [], csv_of(*labels).rstrip()
    assert read_text(saved(text, encoding), None, notes.append) == text
    (note,) = notes
    assert f"read as {encoding}" in note and "--encoding" in note


def test_a_given_encoding_corrects_the_guess_and_leaves_unicode_alone(saved):
    notes, text = [], csv_of("dřep", "przysiąść")
    assert read_text(saved(text, "cp1250"), None, print) != text
    for encoding in ("cp1250", "utf-8", "utf-16"):
        assert read_text(saved(text, encoding), "cp1250", notes.append) == text
    assert not notes
    for encoding, cause in [("polish", "no text encoding 'polish'"), ("utf-8", "not valid utf-8")]:
        with pytest.raises(InputError, match=cause):
            read_text(saved(text, "cp1250"), encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(saved, encoding):
    text = "clips/a.mp4,run\n" * 20_000 + "clips/b.mp4,café\n"
    assert read_text(saved(text, encoding), None, print) == text


def test_json_is_utf_8(saved):
    assert read_json(saved('["é"]', "utf-8-sig")) == ["é"]
    with pytest.raises(InputError, match="not UTF-8"):
        read_json(saved('["é"]', "cp1252"))


def test_what_is_not_text_is_named(tmp_path):
    (tmp_path / "sheet.xlsx").write_bytes(b"PK\x03\x04\x14\x00\x00\x00\x08\x00\x00\x00" + bytes(range(256)))
    (tmp_path / "picture.jpg").write_bytes(b"\xff\xd8\xff\xe0\x00\x10JFIF" + bytes(range(256)))
    for name, cause in [
        ("sheet.xlsx", "not a text file; in a spreadsheet, use Save As"),
        ("picture.jpg", "not a text file in a known encoding"),
        ("absent.txt", "no such file"),
        (".", "cannot be read"),
    ]:
        with pytest.raises(InputError) as caught:
            read_text(tmp_path / name)
        assert str(caught.value).startswith(f"{tmp_path / name}: {cause}")


def test_an_untidy_list_reads_like_a_clean_one(saved):
    text = '\ufeffmy clips/take 2.avi 1\r\n\r\n  #1.avi\t0 \r\n \t\r\n"a, b.avi"  2\r\nRun\\c.avi 0'
    assert read_list(saved(text), 3) == [
        ListedClip("my clips/take 2.avi", 1, 1),
        ListedClip("#1.avi", 0, 3),
        ListedClip("a, b.avi", 2, 5),
        ListedClip("Run/c.avi", 0, 6),
    ]


@pytest.mark.parametrize("row", ["{},{}", "{};{};;", '"{}"\t"{}"', "{} {}.0", '"{}", {},'])
def test_a_list_from_a_spreadsheet_or_pandas_reads_like_a_clean_one(saved, row):
    clips = [("take 2,1.avi", 1), ("b;.avi", 10)]
    text = "\n".join([*(row.format(*clip) for clip in clips), ";;", ",,"])
    assert [(clip.path, clip.label) for clip in read_list(saved(text), 11)] == clips


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b.avi", "expected a video's path"),
        ("2", "expected a video's path"),
        ("b.avi run", "expected a video's path"),
        ("b.avi 1.5", "expected a video's path"),
        ("path,label", "expected a video's path"),
        ("b.avi 3", "label 3 is out of range: 3 classes have the labels 0 to 2"),
        ("b.avi -1", "label -1 is out of range"),
    ],
)
def test_a_bad_line_is_refused_with_its_place(saved, line, cause):
    with pytest.raises(InputError, match=f"list.txt, line 3: {cause}"):
        read_list(saved(f"a.avi 0\n\n{line}\n"), 3)


@pytest.mark.parametrize(
    "text",
    [
        "path,label,person\na.mp4,Sit,ann\nb.mp4,run,bo",
        "a.mp4;sit;ann\nb.mp4;run;bo",
        "a.mp4,1,ann\nb.mp4,0,bo",
        "subject,video_path,class_id\nann,a.mp4,1\nbo,b.mp4,0",
    ],
)
def test_a_list_to_train_on_may_be_a_csv_of_fit(saved, text):
    clips = read_list(saved(text), ["run", "sit"])
    assert [(clip.path, clip.label, clip.group) for clip in clips] == [
        ("a.mp4", 1, "ann"),
        ("b.mp4", 0, "bo"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\na.mp4,0\nb.mp4,swim", "line 3: the label 'swim' is no class"),
        ("path,label,split\na.mp4,run,train\nb.mp4,sit,test", "several splits"),
        ("a.mp4 0\nb.mp4 0 1", "line 2: expected a video's path, a space and one class number"),
    ],
)
def test_a_list_that_is_not_one_set_of_labelled_clips_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_list(saved(text), ["run", "sit"])


def test_lists_of_raw_frames_give_a_count_before_the_label(saved, tmp_path):
    for name in ("run/take", "run/take 2"):
        (tmp_path / name).mkdir(parents=True)
    clips = read_list(saved("run/take 120 0\nrun/take 2 95 1\nrun/take 2 1\nrun/gone 30 0"), 2)
    assert [clip.path for clip in clips] == ["run/take", "run/take 2", "run/take 2", "run/gone"]
    assert [clip.label for clip in clips] == [0, 1, 1, 0]
    with pytest.raises(InputError, match="an offset or several labels"):
        read_list(saved("run/take 10 30 0"), 2)


def test_empty_files_are_refused(saved):
    with pytest.raises(InputError, match=r"list\.txt: the file is empty"):
        read_list(saved("\n \n"), 3)
    with pytest.raises(InputError, match="file is empty"):
        read_class_names(saved(""))


def test_class_names_keep_their_order_and_must_differ(saved):
    assert read_class_names(saved("\ufeffsit down \r\n\r\n走る\r\n2\r\n")) == ["sit down", "走る", "2"]
    assert read_class_names(saved('Cafe\u0301;;\n"sit, slowly",\n;;')) == ["Café", "sit, slowly"]
    with pytest.raises(InputError, match="line 3: the class 'run' is already on line 1"):
        read_class_names(saved("run\nsit\nrun\n"))


@pytest.mark.parametrize(
    ("path", "recording"),
    [
        ("PullUps/v_PullUps_g08_c01.avi", "v_PullUps_g08"),
        ("v_PullUps_g08_c04.mp4", "v_PullUps_g08"),
        ("v_PullUps_g08_c04", "v_PullUps_g08"),
        ("PushUps/v_PushUps_g08_c01.avi", "v_PushUps_g08"),
        ("golf/Golf_Swing_#6Iron_golf_f_cm_np1_fr_med_2.avi", "Golf_Swing_#6Iron"),
        ("kick_ball/FOOT_2009_kick_ball_f_cm_np1_ba_bad_1.avi", "FOOT_2009"),
        ("draw_sword/Iaido_draw_sword_u_nm_np1_le_goo_10.avi", "Iaido"),
        ("run/take_1.mp4", "run/take_1.mp4"),
    ],
)
def test_recording_of(path, recording):
    assert recording_of(path) == recording


def test_every_official_hmdb51_name_gives_its_source_video(shared_data):
    files = sorted((shared_data / "video" / "testTrainMulti_7030_splits").iterdir())
    classes = [file.name.removesuffix("_test_split1.txt") for file in files]
    assert sorted(classes) == list(HMDB51_CLASSES)
    for class_name, file in zip(classes, files, strict=True):
        for clip in read_list(file, 3):
            assert recording_of(clip.path) == clip.path.rsplit("_", 6)[0].removesuffix(f"_{class_name}")
