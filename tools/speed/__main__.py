import argparse
import tempfile
import time
from pathlib import Path

from tools import speed
from tools.speed.bench import Bench
from tools.speed.comparisons import headline, methods
from tools.speed.interfaces import devices, first_run, interfaces
from tools.speed.scaling import cores, corner, sizes

SECTIONS = {each.__name__: each for each in (headline, methods, interfaces, devices, sizes, cores, corner, first_run)}


def main() -> None:
    parser = argparse.ArgumentParser(description=speed.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="*", help="scene folders, or folders of them")
    parser.add_argument("--released", type=lambda path: Path(path).resolve(strict=True), help="an earlier checkout")
    parser.add_argument("--only", nargs="+", choices=SECTIONS)
    parser.add_argument("--repeats", type=int, default=2, help="of which the best counts, in the headline and cores")
    parser.add_argument("--peer-seconds", type=float, default=4, help="that peers get of a long scene; 0 for no peers")
    parser.add_argument("--hour", action="store_true", help="add an hour to the sizes")
    parser.add_argument("--quick", action="store_true", help="a tenth of the audio, once, and no first_run")
    options = parser.parse_args()
    for name in options.only or [name for name in SECTIONS if not (options.quick and name == "first_run")]:
        began = time.perf_counter()
        print(f"### {name}\n")
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Bench.of(options, Path(folder)))
        print(f"This section took {time.perf_counter() - began:.0f} s.\n", flush=True)


main()
