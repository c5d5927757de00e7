"""Compiling LaTeX, where pdflatex is installed."""

import os
import shutil
import subprocess

import pytest


def require_pdflatex():
    if not shutil.which("pdflatex"):
        reason = "pdflatex is absent; install Debian's texlive-latex-base and texlive-latex-recommended"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def compile_latex(folder, *files):
    """Compile an article that inputs the files, and return its .aux file, which lists the labels."""
    require_pdflatex()
    inputs = "".join(rf"\input{{{file}}}" for file in files)
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Missing character" not in done.stdout, done.stdout
    assert (folder / "paper.pdf").read_bytes().startswith(b"%PDF")
    return (folder / "paper.aux").read_text("utf-8")
