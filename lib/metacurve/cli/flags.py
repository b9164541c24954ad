"""The flags of the report commands. Each sets the library's keyword of the same name."""

from collections.abc import Sequence
from typing import Any

import click

from metacurve.accuracy.options import (
    ActsOn,
    BivariateCovariance,
    Interval,
    Positive,
    RandomEffects,
    list_primary_models,
)
from metacurve.cli import values
from metacurve.errors import DataError
from metacurve.harms.options import CensoringMethod, CopulaName, DistributionName
from metacurve.options import HiddenRows
from metacurve.registry import get_choices

FILE = click.Path(exists=True, dir_okay=False)


class RepeatableOption(click.Option):
    """A click option that may be repeated. ``parse`` combines its occurrences into one value."""

    def __init__(self, names: str, metavar: str, parse: values.Parser, help: str) -> None:
        super().__init__(
            names.split(), metavar=metavar, multiple=True, help=help, callback=self._convert_texts
        )
        self.parse = parse

    def _convert_texts(
        self, context: click.Context, _: click.Parameter, texts: Sequence[str]
    ) -> Any:
        try:
            return self.parse(texts) if texts else None
        except DataError as error:
            raise click.BadParameter(str(error), context, self) from None


def _create_choice_option(name: str, choices: Sequence[str], help: str) -> click.Option:
    return click.Option([name], type=click.Choice(choices), help=help)


def _create_label_option(name: str, help: str) -> RepeatableOption:
    return RepeatableOption(name, "NAME", values.parse_label, help)


_TABLE_OPTIONS = [
    RepeatableOption(
        "--columns --column",
        "OURS=YOURS",
        values.parse_column_mapping,
        "Say which of your columns is one of ours, as in study=paper. With nothing after the "
        "equals sign, none is. Repeat for each.",
    ),
    RepeatableOption(
        "--where",
        "COLUMN=VALUE",
        values.parse_row_filter,
        "Keep only these rows, as in country=UK. Repeat for more values or columns.",
    ),
    RepeatableOption("--covariates --covariate", "COLUMN", list, "A covariate. Repeat for each."),
    _create_label_option("--encoding", "A text file's encoding, as in cp1251. Default: detected."),
    _create_choice_option(
        "--hidden-rows", get_choices(HiddenRows), "Whether a workbook's hidden rows are data."
    ),
]

ACCURACY_PARAMETERS = [
    click.Argument(["data_file"], type=FILE, metavar="FILE"),
    _create_choice_option(
        "--positive",
        get_choices(Positive),
        "Which scores are positive, relative to the threshold. Default: at_or_above.",
    ),
    RepeatableOption(
        "--thresholds",
        "LIST",
        values.parse_number_list,
        "The thresholds to analyse, as in 5.5,6,6.5, or 7-14 for whole numbers. Default: all.",
    ),
    RepeatableOption(
        "--report-threshold",
        "NUMBER",
        values.parse_report_threshold,
        "The threshold of the headline, the forest plot and the influence analysis. For tests on "
        "different scales, repeat it as TEST=NUMBER.",
    ),
    RepeatableOption(
        "--prevalence",
        "LIST",
        values.parse_proportions,
        "Prevalences for predictive values and results per 1,000, as in 0.05,0.2 or 5%,20%.",
    ),
    *_TABLE_OPTIONS,
    _create_choice_option(
        "--acts-on", get_choices(ActsOn), "What covariates act on. Default: both."
    ),
    _create_choice_option(
        "--covariance",
        get_choices(BivariateCovariance),
        "The bivariate model's random effects. Default: nested if a study has several tests, "
        "otherwise shared.",
    ),
    _create_label_option("--reference", "The test or level that the others are compared with."),
    RepeatableOption(
        "--exclude",
        "COLUMN=VALUE",
        values.parse_exclusions,
        "Add a sensitivity analysis without these rows, as in design=case-control. Repeat for "
        "each analysis.",
    ),
    *(
        RepeatableOption(
            f"--reference-{outcome}",
            "LOW,HIGH",
            values.parse_proportions,
            f"The 95% limits of an imperfect reference standard's {outcome}, as in 0.85,0.99. With "
            "both of these flags, the report adds a latent class model.",
        )
        for outcome in ("sensitivity", "specificity")
    ),
    _create_label_option(
        "--reference-standard", "The column that names each study's reference standard."
    ),
    click.Option(
        ["--conditional-dependence"],
        is_flag=True,
        default=None,
        help="Let the index test and the reference standard fail in the same people.",
    ),
    _create_label_option("--sheet", "The workbook's sheet, where several could be meant."),
    RepeatableOption(
        "--diseased", "VALUE", list, "The disease column's code for disease. Repeat for each."
    ),
    RepeatableOption(
        "--missing",
        "CODES",
        values.parse_missing_codes,
        "Codes for a missing score or status, as in 99,999. For another column: age=-9. If every "
        "value is real: none.",
    ),
    RepeatableOption(
        "--categorical", "COLUMN", list, "A covariate whose numbers stand for categories."
    ),
    RepeatableOption(
        "--continuous", "COLUMN", list, "A covariate whose few small integers have a linear effect."
    ),
    click.Option(
        ["--rows-are-studies"],
        is_flag=True,
        default=None,
        help="Treat rows that share a study's name as separate studies.",
    ),
    click.Option(
        ["--pool-thresholds/--no-pool-thresholds"],
        default=None,
        help="Pool every row whatever its threshold, or keep the thresholds apart.",
    ),
    _create_choice_option(
        "--model", list_primary_models(), "The main model. Default: the one that suits the data."
    ),
    _create_choice_option(
        "--random-effects",
        get_choices(RandomEffects),
        "A simpler bivariate model, for sparse data. Default: correlated.",
    ),
    _create_choice_option(
        "--interval", get_choices(Interval), "The kind of confidence interval. Default: auto."
    ),
]

HARMS_PARAMETERS = [
    click.Argument(["arms_file"], type=FILE, metavar="ARMS"),
    click.Option(["--curves", "curves_file"], type=FILE, help="The digitised survival curves."),
    click.Option(["--at-risk", "at_risk_file"], type=FILE, help="The numbers at risk."),
    click.Option(["--patients", "patients_file"], type=FILE, help="A row for each patient."),
    RepeatableOption(
        "--time-unit",
        "UNIT",
        values.parse_label,
        "days, weeks, months or years. Needed for follow-up, unless there is a time_unit column.",
    ),
    _create_label_option("--control", "The treatment that the others are compared with."),
    _create_label_option("--treatment", "The treatment of interest, where there are several."),
    _create_label_option("--outcome", "One of several adverse events. Default: a profile of all."),
    RepeatableOption(
        "--times",
        "LIST",
        values.parse_number_list,
        "The times at which to give the risk, as in 6,12.",
    ),
    *_TABLE_OPTIONS,
    _create_choice_option(
        "--censoring",
        get_choices(CensoringMethod),
        "How censoring is estimated from numbers at risk. Default: interpolated for digitised "
        "figures, and otherwise constant_rate.",
    ),
    _create_choice_option(
        "--distribution",
        get_choices(DistributionName),
        "The distribution of the time to the event. Default: averaged over shapes.",
    ),
    _create_choice_option(
        "--copula",
        get_choices(CopulaName),
        "How the event and follow-up depend on each other. Default: independence.",
    ),
]

REPORT_PARAMETERS = {"accuracy": ACCURACY_PARAMETERS, "harms": HARMS_PARAMETERS}


def find_parser(name: str, default: Any = None) -> values.Parser | None:
    """Return the parser of the chapter parameter ``name`` for ``-p NAME VALUE``, or ``None``.

    A file name is not parsed, and a Boolean ``default`` selects the Boolean parser. Otherwise the
    parser is that of the report flag with the same name.
    """
    if name.endswith("_file"):
        return values.parse_label
    parameters = (*ACCURACY_PARAMETERS, *HARMS_PARAMETERS)
    flag = next((parameter for parameter in parameters if parameter.name == name), None)
    if isinstance(default, bool) or getattr(flag, "is_flag", False):
        return values.parse_boolean
    return flag.parse if isinstance(flag, RepeatableOption) else None
