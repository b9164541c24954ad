"""The arguments of the commands that are timed in a new process."""

from benchmarks.scaling.accuracy import write_scores_file
from benchmarks.scaling.harms import write_figure_file, write_trial_files


def list_harms_arguments(size_factor):
    arms, curves, at_risk = write_trial_files(size_factor)
    return [arms, "--curves", curves, "--at-risk", at_risk, "--outcome", "hypertension"]


# Each row: a function that lists the input arguments for a size factor.
FILE_COMMANDS = {
    "accuracy": lambda size_factor: [write_scores_file(13 * size_factor)],
    "harms": list_harms_arguments,
    "digitize": lambda size_factor: [write_figure_file(size_factor)],
    "run bivariate": lambda size_factor: ["-p", "data_file", write_scores_file(13 * size_factor)],
}
# These commands read no input. Each row has the arguments that precede the output directory.
FIXED_SIZE_COMMANDS = {"template": ["--out"], "course --chapter bivariate": []}
START_UP_COMMANDS = {
    "import pandas, scipy.special": ["-c", "import pandas, scipy.special"],
    "import metacurve": ["-c", "import metacurve"],
    "import metacurve, with a model": ["-c", "from metacurve.accuracy import read, fit_bivariate"],
    "metacurve --help": ["-m", "metacurve", "--help"],
}
