"""`seamline devices`."""

from support import run_python

from seamline.cli import devices


def test_every_device_is_listed(seamline, dev):
    status, out, _ = seamline("devices")
    assert status == 0
    assert dev.name in out
    assert "default: " in out


def test_an_unusable_driver_is_listed_with_its_reason(seamline, monkeypatch):
    monkeypatch.setattr(devices, "refusal", lambda device: "it cannot build a kernel")
    assert "unusable: it cannot build a kernel" in seamline("devices")[1]


def test_missing_frameworks_say_what_to_install():
    script = (
        "import sys; sys.modules.update({'pyopencl': None, 'cuda.bindings': None});"
        "from seamline.cli import main; sys.exit(main(['devices']))"
    )
    result = run_python(script)
    assert result.returncode == 1
    assert "seamline[cpu]" in result.stdout
    assert "seamline[cuda]" in result.stdout
