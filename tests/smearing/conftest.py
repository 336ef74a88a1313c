from fpga.conftest import command, emulator, in_an_empty_folder, use_build

__all__ = ["command", "emulator", "in_an_empty_folder", "use_build"]
