"""`fit` and `--readings`: a table gives the same readings however it was saved."""

import csv
import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pba_asktell import Reading, Search
from pba_asktell._cli import tables
from pba_asktell._cli.table_columns import TableOptions

from cli_support import build_python_probe, spawn_cli, wait_for_exit

COUNTS = [(0.5, 2, 50), (1.25, 11, 50), (1.5, 30, 49), (2, 49, 49)]
SINGLE_TRIALS = [(0.5, 0, 1), (1.25, 1, 1), (2, 1, 1)]
CLEAN = "0.5,2,50\n1.25,11,50\n1.5,30,49\n2,49,49\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read_table(cli, table, options="0 3"):
    Path("table").write_bytes(table if isinstance(table, bytes) else table.encode())
    code, _, err = cli(f"start j {options} --readings table")
    assert (code, err) == (0, "")
    return [(reading.x, reading.z, reading.trials) for reading in Search.load("j").history]


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        GERMAN,
        "Comparator sweep, bench 2\n" + CLEAN,
        GERMAN.replace(";", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ", ").replace("\n", ",\r\n"),
        "\ufeff" + CLEAN.replace("\n", "\r"),
        "Sweep 7, bench 2; 25 °C\n\nµV;hits;n\n".encode("cp1252") + GERMAN.encode(),
        "Date,2026\nvolts,hits,trials\nV,,\n,,\n" + CLEAN.replace("\n", "\n,,\n\n"),
        '"0,5","2,0","50,0"\n"1,250",11,50\n"1,5",30,49\n2,"49,0","49,0"',
        "5e-1,2.0,50.0\n1.25,11.0,50.0\n1.5,30.0,49.0\n1.7,skip,\n2.0,49.0,49.0",
        "0.5,2/50\n1.25,11/50\n1.5,30/49\n2,49/49",
        ",V,hits,n\n0,0.5,2,50\n1,1.25,11,50\n2,1.5,30,49\n3,2,49,49",
        "trials,hits,V\n50,2,0.5\n50,11,1.25\n49,30,1.5\n49,49,2",
        "z,x,trials\n2,0.5,50\n11,1.25,50\n30,1.5,49\n49,2,49",
        "time,Trials,level,hits\n1,50,0.5,2\n2,50,1.25,11\n3,49,1.5,30\n4,49,2,49",
        "# x hits trials\n" + CLEAN.replace(",", " "),
        "volts,hits,trials\nV,-,-\n" + CLEAN,
        "# x,hits,trials\n" + CLEAN,
        "#volts hits n\n" + CLEAN.replace(",", " "),
        '"x" "hits" "trials"\n"1" 0.5 2 50\n"2" 1.25 11 50\n"5" 1.5 30 49\n"9" 2 49 49',
        "x hits trials\n1 0.5 2 50\n2 1.25 11 50\n3 1.5 30 49\n4 2 49 49",
        "dose,n,dead\n0.5,50,2\n1.25,50,11\n1.5,49,30\n2,49,49",
        'x,hits,n,note\n0.5,2,50,"cold\nstart"\n1.25,11,50,\n1.5,30,49,\n2,49,49,',
        "x,hits,n\n0.5,4%,50\n1.25,22%,50\n1.5,61.2%,49\n2,100%,49",
        "x;Mortality (%);n\n0,5;4;50\n1,25;22;50\n1,5;61,224;49\n2;100;49",
        "x,p,n\n0.5,0.04,50\n1.25,0.22,50\n1.5,0.61,49\n2,1,49",
        "x,percentile_errors,n\n" + CLEAN,
        "x,diffraction_hits,n\n" + CLEAN + "# done",
        "# trials,x,hits\n50 0.5 2\n50 1.25 11\n49 1.5 30\n49 2 49",
        "x,hits,trials,total\n" + CLEAN.replace("\n", ",200\n"),
        "n,hits,trials\n" + CLEAN,
        "x,hits at 10% duty,n\n" + CLEAN,
        "0,500;2;50\n1,250;11;50\n1,500;30;49\n2,000;49;49",
    ],
)
def test_count_table_formats(cli, table):
    assert read_table(cli, table) == COUNTS


@pytest.mark.parametrize(
    "table",
    [
        "0.5,FALSE\n1.25,TRUE\n2,True",
        "V;tripped\n0,5;no\n1,25;Yes\n2;y",
        ",V,tripped\n0,0.5,0\n1,1.25,1\n2,2,1.0",
        '"x" "seen"\n"1" 0.5 0\n"2" 1.25 1\n"3" 2 1',
        "x,y\n0.5,0\n1.25,1\n2,1",
        "volts,result\n0.5,FAIL\n1.25,PASS\n2,Pass",
        "0.5\tFailure\r\n1.25\tSuccess\r\n2\tSUCCESS",
        "contrast;correct\n0,5;incorrect\n1,25;correct\n2;Correct",
        ",,0.5,0\n,,1.25,1\n,,2,1",
    ],
)
def test_single_trial_table_formats(cli, table):
    assert read_table(cli, table) == SINGLE_TRIALS


@pytest.mark.parametrize("table", ["0,5;3;1.000\n1.250,5;7;2.000", '0.5,3,"1,000"\n1 250.5,7,2000'])
def test_thousands_are_read_where_the_table_shows_its_decimal_mark(cli, table):
    assert read_table(cli, table, "0 2000") == [(0.5, 3, 1000), (1250.5, 7, 2000)]


def test_count_identifies_the_thousands_separator(cli):
    table = '900,0,"2,000"\n"1,500","1,400","2,000"'
    assert read_table(cli, table, "0 2000") == [(900, 0, 2000), (1500, 1400, 2000)]


@pytest.mark.parametrize("columns", ["volts,Hits,n", "4,2,3"])
def test_columns_by_name_or_number(cli, columns):
    rows = "".join(f"12:00,{z},{trials},{x}\n" for x, z, trials in COUNTS)
    assert read_table(cli, f"time,hits,n,Volts\n{rows}", f"0 3 --columns {columns}") == COUNTS


@pytest.mark.parametrize("options", ["--failures Alive", "--columns 1,2 --failures 3"])
def test_failures_are_added_to_the_true_answers(cli, options):
    rows = "".join(f"{x},{z},{trials - z}\n" for x, z, trials in COUNTS)
    assert read_table(cli, f"dose,dead,alive\n{rows}", f"0 3 {options}") == COUNTS


@pytest.mark.parametrize(
    "table",
    [
        "1,0\n2,0.15\n3,0.65\n4,1",
        "1;0\r\n2;0,15\r\n3;0,65\r\n4;1,000",
        "1,0%\n2,15%\n3,65 %\n4,100%",
        "1 0\n2 15\n3 65\n4 100",
        "dose\tdead\nmg\t%\n1\t0\n2\t15\n3\t65\n4\t100",
        "1,0\n2,3\n3,13\n4,20",
        "hits,dose\n0,1\n3,2\n13,3\n20,4",
        "p,level\n0,1\n0.15,2\n0.65,3\n1,4",
    ],
)
def test_trials_option_converts_proportions_and_percentages(cli, table):
    expected = [(1, 0, 20), (2, 3, 20), (3, 13, 20), (4, 20, 20)]
    assert read_table(cli, table, "0 5 --trials 20") == expected


@pytest.mark.parametrize(("name", "expected"), [("hits", [10, 40]), ("Percent", [5, 20])])
def test_header_resolves_counts_or_percentages(cli, name, expected):
    readings = read_table(cli, f"x,{name}\n1,10\n2,40", "0 5 --trials 50")
    assert [z for _, z, _ in readings] == expected


@pytest.mark.parametrize("cell", ["", "--", "NA", "n/a", "NaN", "#N/A", "-"])
def test_skip_missing_drops_and_counts_rows(cli, cell):
    Path("clean").write_text(f"x,hits,n\n{CLEAN}")
    Path("table").write_text(f"x,hits,n\n0.1,{cell},50\n0.2,{cell},{cell}\n{CLEAN}{cell},3,50\n2.5")
    code, out, err = cli("fit table --skip-missing --json")
    assert (code, out) == cli("fit clean --json")[:2]
    assert "dropped for missing values: 4 of 8" in err
    assert "dropped for missing values: 4 of 8" in cli("fit table --skip-missing")[1]


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("last_line", ["# done", "5 2.5"])
def test_row_names_are_recognized_above_a_footer_or_a_truncated_row(cli, quote, last_line):
    rows = (f"{quote}{n}{quote} {x} {z} {trials}\n" for n, (x, z, trials) in enumerate(COUNTS, 1))
    Path("table").write_text("".join(["x hits trials\n", *rows, last_line]))
    Path("clean").write_text(CLEAN)
    assert cli("fit table --skip-missing --json")[:2] == cli("fit clean --json")[:2]


def test_fit_names_the_columns_that_it_used(cli):
    Path("table").write_text("n,dose,dead\n50,1,2\n50,2,25\n50,3,48")
    assert "level from 'dose', answer from 'dead', trials from 'n'" in cli("fit table")[1]


def test_labels_in_a_table_stay_text(cli):
    Path("labels").write_text("1.10\n1.2\nrc, final")
    readings = read_table(cli, 'version,fails\n1.10,no\n"rc, final",yes', "--over labels")
    assert readings == [("1.10", 0, 1), ("rc, final", 1, 1)]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("", "", "no line has"),
        ("V,z\n0,0\n\n1,maybe", "", "line 4: 'maybe' is not a valid answer"),
        ("0.1,nn\n1,0\n2,1", "", "line 1: 'nn' is not a valid answer"),
        ("0,0\n1,\n2,1", "", "line 2: a cell is empty"),
        ("0,0\n1,0.49", "", "line 2: 0.49 is not a count"),
        ("0,0\n1,49", "", "line 2: 49 true answers in 1: add a column of trials"),
        ("0,50,2\n1,50,9", "", "line 1: 50 true answers in 2"),
        ("0,no,5\n1,yes,5", "", "line 1: 'no' does not say how many"),
        ("0,0\n1,1\ntotal,1", "", "line 3: 'total' is not a number"),
        ("500;0\n1.000;1", "", "line 2: 1.000 could be 1000"),
        ("1,250\t0\n1,500\t1", "", "line 1: 1,250 could be 1250"),
        ("0,5;0\n1.5;1", "", "line 2: '1.5' does not have the table's decimal mark"),
        ("V,z\n0,5,0\n1,5,1", "", "quote any decimal commas"),
        ("a,b,c,d\n0,1,2,3\n1,1,2,3", "", "line 2: there are 4 columns"),
        ("V,z\n0,0\n1,1", "--columns volts,z", "no column is named 'volts'"),
        ("V,z\n\n0,0\n9,1", "0 3", "line 4: x must be"),
        ("dose,dead,alive\n1,2,48\n2,20,30", "", "for false answers, --failures 3"),
        ("level,answer,subject\n1,0,1\n2,1,2", "", "to ignore it, --columns 1,2"),
        ("x seen\n1 5 0\n2 6 1", "", "may be row numbers"),
        ('x,z,n,note\n1,0,5,\n2,1,5,"hot\n3,4,5,\n4,5,5,', "", "line 3: a quote is not closed"),
        (b"PK\x03\x04\0", "", "save it as CSV"),
        ("dose,success,failure\n1,2,48\n2,20,30", "", "--failures 3"),
        ("x,z,n\n1,0,5\n2,--,5\n3,5,5", "", "line 3: '--' is a missing value: to drop"),
        ("x,z\n1,\n2,\n3,0\n4,1", "", "line 2: a cell is empty: to drop such rows, add --skip-m"),
        ("V,result\n#DIV/0!,FAIL\n1,FAIL\n2,PASS", "", "line 2: '#DIV/0!' is not a number"),
        ("NaN,FAIL\n1,FAIL\n2,PASS", "", "line 1: 'NaN' is a missing value"),
        ("1,10%\n2,90%", "", "line 1: the percentage 10% needs its number of trials: add --trials"),
        ("1,0.1\n2,0.9", "", "add --trials N"),
        ("1,0.1\n2,0.93", "--trials 10", "line 2: the proportion 0.93 is no count of 10 trials"),
        ("1,10%\n2,120%", "--trials 10", "line 2: the percentage 120% is no count"),
        ("1,10\n2,40", "--trials 50", "could be counts of 50 trials or percentages"),
        ("x,z,n\n1,1,5\n2,4,5", "--trials 10", "there are 3 columns"),
        ("1,1,5\n2,4,5", "--trials 10 --failures 3", "give --failures or --trials, not both"),
        ("1,1\n2,4", "--trials 0", "--trials: must be an integer from 1"),
        ("u,x,z\na,1,0\n,2,1", "--by u", "line 3: a cell is empty"),
        ("u,x,z\na,1,0\na,2,1", "--by unit", "no column is named 'unit'"),
        ("u,x,z\na,1,0\na,2,1", "--by x --columns x,z", "column 2 is selected twice"),
        ("u,x,z\na,1,0\na,2,1", "--by u --target 2", "target must lie strictly between"),
        ("1,0\n2,1", "--target 0.5,0.5", "--target must be distinct"),
        ("x,hits,trials\n10,0,20,25\n20,9,20,25", "", "the header lacks a name"),
        ("x,hits,trials\n10,0,20,25\n20,9,20,25", "--columns x,hits,trials", "lacks a name"),
        ("dose dead\n1 10 0\n2 20 9", "--trials 20 --columns dose,dead", "lacks a name"),
        ("x hits n T\n1 0 20 25\n2   20 25\n3 20 20 25", "", "line 3: a cell is empty"),
        ("x,hits,n\n1,0,20\n2,5,7,20\n3,20,20", "--columns x,hits,n", "line 3: it has more cells"),
        ("V,n,errors\n1,20,20\n2,20,3", "--failures errors", "column 2 is named as the trials"),
        ("# dose,dead,alive\n1 2 48\n2 20 30", "", "--failures 3"),
        ("# dose dead alive\n1,2,48\n2,20,30", "", "--failures 3"),
        ("dose,,alive\n1,2,48\n2,20,30", "", "--failures 3"),
        ("1,0\n2,12\n3,44\n4,52", "--trials 50", "could be counts of 50 trials or percentages"),
        ("1,0\n2,7\n3,18\n4,21", "--trials 20", "line 4: 21 true answers in 20"),
        ("1,0\n2,0\n3,1", "--trials 1000", "could be counts of 1000 trials or proportions"),
        ('x,z,note\n1.,no,\n2.,no,"odd\n3.,yes,\n4.,yes,', "--columns 1,2", "quote is not closed"),
        ("1,0\n1,1", "", "give LO and HI"),
        ("0,0\n1,1".encode("utf-16"), "", "UTF-8"),
        pytest.param("0,1\n" * 1_000_002, "", "1,000,000 lines", id="oversized"),
    ],
)
def test_invalid_or_ambiguous_table_error_names_the_cause(cli, table, options, cause):
    Path("table").write_bytes(table if isinstance(table, bytes) else table.encode())
    code, out, err = cli(f"fit table {options}")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_fit_agrees_with_python_and_asks_for_nothing(cli):
    Path("table").write_text(CLEAN)
    search = Search(0.5, 2, max_readings=4)
    search.tell_many([Reading(z, x=x, trials=trials) for x, z, trials in COUNTS])
    code, out, _ = cli("fit table --json")
    fitted, expected = json.loads(out), asdict(search.result())
    assert (code, fitted["x"], *fitted["interval"]) == (0, expected["x"], *expected["interval"])
    code, printed, _ = wait_for_exit(spawn_cli("fit -"), CLEAN)
    assert (code, printed) == cli("fit table --plot fit.svg")[:2]
    assert "4 readings" in printed
    assert os.path.getsize("fit.svg")
    assert not any(word in printed + fitted["message"] for word in ("measuring", "budget", "Raise"))


def test_fit_of_a_response_that_never_crosses(cli):
    Path("table").write_text("0,0,50\n1,0,50\n2,0,50")
    assert cli("fit table")[0] == 1


def test_readings_are_imported_from_a_journal_once(cli):
    cli("start old 0 4 --step 1 --p 0.9"), cli("tell old no --x 4")
    arguments = "run 0 8 --step 1 --p 1 --readings old --journal new --resume --json"
    first = cli(arguments, *build_python_probe("assert int(x) > 4; print(int(x) > 6)"))
    assert (first[0], json.loads(first[1])["level_above"]) == (0, 7)
    assert cli(arguments, *build_python_probe("sys.exit(9)")) == first
    assert Search.load("new").history[0] == Reading(False, x=4)


def test_readings_that_are_refused_leave_no_journal(cli):
    Path("table").write_text("1,yes\n2,no")
    code, _, err = cli("start j 0 3 --p 1 --readings table")
    assert (code, os.listdir()) == (2, ["table"])
    assert "line 2" in err


def test_readings_are_never_dropped_on_resuming(cli):
    Path("table").write_text(CLEAN)
    cli("start j 0 3"), cli("tell j yes --x 1")
    code, _, err = cli("start j 0 3 --resume --readings table")
    assert (code, len(Search.load("j").history)) == (2, 1)
    assert "did not begin with" in err


def write_random_table(rng, path):
    """Write a table through csv, NumPy or pandas. Return its rows and the options that it needs."""

    def choose(*choices):
        return choices[rng.integers(len(choices))]

    row_count, trials = rng.integers(2, 12), choose(1, 7, 20, 100, 1000, 2500)
    levels = choose(
        np.arange(1, row_count + 1),
        rng.integers(-2000, 2000, row_count),
        (rng.normal(0, 1, row_count) * 10.0 ** rng.integers(-4, 5)).round(rng.integers(2, 7)),
    )
    counts = rng.integers(0, trials + 1, row_count)
    layout = choose("counts", "counts", "failures", "proportions", "percentages")
    columns = {choose("x", "Level", "dose", "volts"): levels}
    options = TableOptions(None, None, None, False, None)
    if layout in ("proportions", "percentages"):
        is_percent, options = layout == "percentages", options._replace(trials=trials)
        columns["percent" if is_percent else "proportion"] = counts / trials * 100**is_percent
    else:
        columns[choose("hits", "Successes", "dead")] = counts
        if layout == "failures":
            columns["alive"], options = trials - counts, options._replace(failures="alive")
        else:
            columns[choose("n", "Trials", "TOTAL")] = np.full(row_count, trials)
    has_header, delimiter = layout != "counts" or choose(True, False), choose(*",;\t ")
    line_end, encoding = choose("\n", "\r\n"), choose("utf-8", "utf-8-sig", "cp1252")
    frame, quoting = pd.DataFrame(columns), choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    with open(path, "w", newline="", encoding=encoding) as file:
        match choose("csv", "numpy", "pandas"):
            case "csv":
                writer = csv.writer(
                    file, delimiter=delimiter, lineterminator=line_end, quoting=quoting
                )
                writer.writerows([list(columns)] * has_header + list(frame.itertuples(False)))
            case "numpy":
                header, number_format = (
                    delimiter.join(columns) * has_header,
                    choose("%.18e", "%.12g"),
                )
                np.savetxt(file, frame, number_format, delimiter, line_end, header)
            case "pandas":
                style = {"sep": delimiter, "decimal": choose(*".,"), "lineterminator": line_end}
                index = has_header and choose(True, False)
                frame.to_csv(file, header=has_header, index=index, quoting=quoting, **style)
    return np.column_stack((levels, counts, np.full(row_count, trials))), options


def test_random_tables_are_read_correctly_or_refused(tmp_path):
    refused_count, path = 0, str(tmp_path / "table")
    for seed in range(600):
        expected, options = write_random_table(np.random.default_rng(seed), path)
        try:
            [readings] = tables.read_table(path, options, False, None).groups.values()
        except ValueError:
            refused_count += 1
            continue
        actual = np.column_stack((readings.x, readings.z, readings.trials))
        assert actual == pytest.approx(expected, rel=1e-9), seed
    assert refused_count <= 12  # such as a decimal comma between spaces
