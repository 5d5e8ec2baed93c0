"""Has Bazel build what the wheel holds. Hatchling calls this, as pyproject.toml says."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The ABI of python/environment.yml's Python, and the glibc of environment.yml's sysroot.
TAG = "cp312-abi3-manylinux_2_28_x86_64"


class BazelHook(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.staged = TemporaryDirectory()
        # pip sets these for its own Python, and the build runs others.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        script = Path(self.root, "python/stage.sh")
        subprocess.run([script, self.staged.name], env=environment, check=True)
        build_data.update(tag=TAG, pure_python=False)
        build_data["force_include"][f"{self.staged.name}/weir"] = "weir"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staged.cleanup()
