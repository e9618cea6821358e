from tests.support.server import start, unfenced

SECRET = "".join(reversed("9Qx7Lm2Vt5Rw"))


def test_a_secret_survives_reading_and_writing_and_cannot_be_exposed(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    file = folder / "settings.yaml"
    file.write_bytes(f"debug: 0\npassword: {SECRET}\n".encode())
    with start(folder) as server:
        shown = unfenced(server.call("read_text_file", path=str(file)).text)
        assert SECRET not in shown

        def write(old, new):
            return server.call("write_file", path=str(file), content=shown.replace(old, new))

        assert write("password: ", "colour: ").outcome == "denied"
        assert write("debug: 0", "debug: 1").outcome == "done"
    assert file.read_bytes() == f"debug: 1\npassword: {SECRET}\n".encode()
