"""The files of conf.d, beside the configuration."""

from harness import QUICK_MODEL, plant_rows, run


def drop_in(daemon, name, text):
    (daemon.folder / "conf.d").mkdir(exist_ok=True)
    (daemon.folder / "conf.d" / name).write_bytes(text.encode())


def test_later_files_add_sections_and_replace_keys_also_for_the_trainer(daemon):
    drop_in(daemon, "20-late.INI", "\ufeff[Model Y]\r\nsteps = 20\r\n[store]\r\nmax_size = 7MB")
    drop_in(daemon, "10-early.ini", "[model y]\nsteps = 10\n[store]\nmax_size = 5MB\n")
    drop_in(daemon, "30-new.ini", QUICK_MODEL.replace("model y", "model z"))
    for ignored in (".hidden.ini", "10-early.ini~", "old.ini.dpkg-old", "README"):
        drop_in(daemon, ignored, "no configuration")
    daemon.client.ok("reload")
    daemon.client.ok("write", samples=plant_rows(100))
    assert daemon.store()["max_size"] == 7_000_000
    assert daemon.client.ok("train", model="y")["steps"] == 20
    assert daemon.client.ok("train", model="z")["steps"] == 300

    (daemon.folder / "conf.d" / "20-late.INI").unlink()
    daemon.client.ok("reload")
    assert daemon.client.ok("train", model="y")["steps"] == 10


def test_a_mistake_is_reported_with_the_file_that_it_is_in(daemon):
    def complaint():
        return run("tanhd", "-c", daemon.config, "--check", status=2).stderr

    drop_in(daemon, "a.ini", "\n[model y]\nsteps = many\n")
    assert "conf.d/a.ini:3: [model y] steps is many" in complaint()
    drop_in(daemon, "a.ini", "[model y]\nsubsteps = 2\n")
    assert "conf.d/a.ini:2: [model y]: substeps needs equations" in complaint()
    drop_in(daemon, "a.ini", "seed = 2\n")
    assert "conf.d/a.ini:1: seed comes before any section" in complaint()
    drop_in(daemon, "a.ini", "")
    (daemon.folder / "conf.d" / "b.ini").symlink_to("nowhere")
    assert "conf.d/b.ini: No such file" in complaint()
    assert "conf.d/b.ini" in daemon.client.refused("bad_config", "reload")
