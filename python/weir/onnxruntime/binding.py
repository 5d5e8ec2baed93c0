"""Values that are given to a session ahead of a run. They all lie on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class OrtValue:
    """An array, which it shares."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @staticmethod
    def ortvalue_from_numpy(
        array: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return OrtValue(array)

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def update_inplace(self, array: NDArray[Any]) -> None:
        np.copyto(self._array, array, casting="no")


class IOBinding:
    """The feeds and the fetches of InferenceSession.run_with_iobinding."""

    def __init__(self) -> None:
        self._inputs: dict[str, OrtValue] = {}
        self._places: dict[str, OrtValue | None] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0) -> None:
        self._places[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()

    def synchronize_inputs(self) -> None:
        """A run has ended when it returns, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [output.numpy().copy() for output in self._outputs]

    def _deliver(self, results: list[NDArray[Any]]) -> None:
        self._outputs = []
        for place, result in zip(self._places.values(), results, strict=True):
            if place is not None:
                place.update_inplace(result)
            self._outputs.append(place or OrtValue(result))
