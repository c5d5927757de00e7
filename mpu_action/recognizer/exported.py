from pathlib import Path

from mpu_action.recognizer.model_folder import Model, read_model


def open_model(folder: Path, runtime: str) -> Model:
    return read_model(folder)
