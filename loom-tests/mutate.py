#!/usr/bin/env python3
"""Checks that the loom models notice each break of the scheduler's protocol.

Each ordering in parallel-core/src/sched is weakened in turn, and each fence and wake-up removed. All
mutants are compiled into one copy of the models, and a variable chooses among them at run time.
Arguments choose mutants by a part of their description.

A wake-up under the comment "Only for speed" could hide the loss of another. It is removed from every
mutant, and the models must pass without it. A site under the comment "Not modelled" is left alone.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "mutants"
GROUPS = ["wake_ups", "joins", "hand_off", "regions"]
# The files that other models answer for.
GROUPS_OF = {
    "cap": ["wake_ups", "arenas"],
    "helper": ["wake_ups", "arenas"],
    "region": [*GROUPS, "arenas"],
    "parking": ["arenas"],
    "seats": ["arenas"],
}
SWITCH = """
pub(crate) fn is_mutant(number: usize) -> bool {
    static CHOSEN: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::env::var("MUTANT").unwrap_or_default());
    CHOSEN.parse() == Ok(number)
}
"""
ORDERING = re.compile(r"(?<=[(, ])(Acquire|Release|AcqRel)(?=[,)])")
# The arguments may hold one level of parentheses.
CALL = re.compile(
    r"(?<!fn )(?<![\w.:])(sync::fence\w*|(?:[\w.]+\.|helper::)?wake(?!s\b)\w*|[\w.]+\.notify_\w+)"
    r"\((?:[^()]|\([^()]*\))*\)"
)
# Locks that are taken only for their ordering.
LOCK = re.compile(r"drop\(\w+\.lock\(\)\)")


def mutate(path, mutants):
    """Puts a switch at each site in a file, and notes what it does."""

    def switch(match, broken):
        mutants.append(f"{path.name}:{number}: {match[0]}")
        return f"(if crate::is_mutant({len(mutants)}) {{ {broken} }} else {{ {match[0]} }})"

    lines = path.read_text().split("\n")
    for number, line in enumerate(lines, 1):
        if "// Only for speed" in lines[number - 2]:
            lines[number - 1] = ""
        elif "// Not modelled" not in lines[number - 2] and not line.lstrip().startswith(("//", "use ")):
            line = ORDERING.sub(lambda match: switch(match, "Relaxed"), line)
            line = LOCK.sub(lambda match: switch(match, "()"), line)
            lines[number - 1] = CALL.sub(lambda match: switch(match, "Default::default()"), line)
    path.write_text("\n".join(lines))


def build():
    """Returns the mutants' descriptions, and the program with all models."""
    shutil.rmtree(COPY / "source", ignore_errors=True)
    shutil.copytree(ROOT, COPY / "source", ignore=shutil.ignore_patterns("target", ".git"))
    source, mutants = COPY / "source" / "parallel-core" / "src", []
    for path in sorted((source / "sched").glob("*.rs")):
        mutate(path, mutants)
    with open(source / "lib.rs", "a") as lib:
        lib.write(SWITCH)
    command = ["cargo", "test", "-p", "loom-tests", "--test", "models", "--no-run"]
    command += ["--message-format=json-render-diagnostics", "--target-dir", COPY / "target"]
    env = dict(os.environ, RUSTFLAGS="--cap-lints allow", CARGO_PROFILE_DEV_DEBUG="false")
    output = subprocess.check_output(command, cwd=COPY / "source", env=env, text=True)
    programs = (json.loads(line).get("executable") for line in output.splitlines())
    return mutants, [program for program in programs if program][-1]


def main():
    mutants, program = build()
    listing = subprocess.check_output([program, "--list"], text=True)
    models = re.findall(r"^(\S+): test", listing, re.MULTILINE)
    every_group = set(GROUPS).union(*GROUPS_OF.values())
    subprocess.run([program, "--quiet", *(f"{group}::" for group in every_group)], check=True)
    survivors = 0
    for number, description in enumerate(mutants, 1):
        if sys.argv[1:] and not any(part in description for part in sys.argv[1:]):
            continue
        env = dict(os.environ, MUTANT=str(number))
        groups = GROUPS_OF.get(description.split(".")[0], GROUPS)
        chosen = (model for model in models if model.split("::")[0] in groups)
        runs = (subprocess.run([program, "--exact", m], env=env, capture_output=True) for m in chosen)
        killer = next((run.args[-1] for run in runs if run.returncode != 0), None)
        print(f"{description}: {killer or 'NOT NOTICED'}", flush=True)
        survivors += killer is None
        # The model that has failed last is tried first.
        models.sort(key=lambda model: model != killer)
    sys.exit(f"{survivors} breaks were not noticed" if survivors else 0)


if __name__ == "__main__":
    main()
