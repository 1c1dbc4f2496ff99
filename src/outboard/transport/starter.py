"""The text that each of Outboard's processes begins with. The shim has it built in.

Its arguments are a module, the first descriptor to close, folders to import from, and the module's.
"""

STARTER = """\
import os, sys
_, module, first_stray, folders, *arguments = sys.argv
os.closerange(int(first_stray), max(map(int, os.listdir("/proc/self/fd"))) + 1)
sys.path += [folder for folder in folders.split(os.pathsep) if folder not in sys.path]
program = __import__(module, fromlist=["main"])
if arguments == ["-"]:
    arguments = __import__("outboard.transport.spawn", fromlist=["_"]).instructions(program)
sys.exit(program.main(arguments))
"""
