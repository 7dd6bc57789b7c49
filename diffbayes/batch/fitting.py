"""The call of `fit` that the command line and jobs share."""

from pathlib import Path
from typing import TYPE_CHECKING

import diffbayes as db
from diffbayes.api.options import Options
from diffbayes.batch.data_files import Data

if TYPE_CHECKING:
    from diffbayes.api.fit_result import Fit


def fit_data(data: Data, options: Options, checkpoint: Path | None, progress: bool) -> "Fit":
    # The reader has applied dt. Applying it again would close the gaps in a Colvars file.
    settings = options.settings() | {"dt": None}
    return db.fit(data.series, bias=data.bias, checkpoint=checkpoint, progress=progress, **settings)
