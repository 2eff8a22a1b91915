//! Each claim of the threat model has a test, and each of those a break that it must catch.

#[path = "../guards/list.rs"]
mod list;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use ringwall_lab::{Program, repository};

/// Lists the tests in the last column of the threat model's tables of claims.
fn named_tests() -> BTreeSet<String> {
    let model = fs::read_to_string(repository().join("docs/threat-model.md")).unwrap();
    let tables = model.split("| Claim | Test |\n|---|---|\n").skip(1);
    let rows = tables.flat_map(|table| table.lines().take_while(|line| line.starts_with('|')));
    let names = rows.flat_map(|row| {
        let cell = row.strip_suffix("` |").and_then(|row| row.rsplit_once("| `"));
        cell.unwrap_or_else(|| panic!("this claim names no test: {row}")).1.split("`, `")
    });
    names.map(str::to_owned).collect()
}

#[test]
fn each_test_that_the_threat_model_names_exists() {
    let grep = Program::new("grep").args([
        "-rhA1",
        "--include=*.rs",
        "--exclude-dir=target",
        "-E",
        r"#\[(tokio::)?test",
    ]);
    let tests = grep.args(["policy", "proxy", "runner", "tests"]).dir(repository()).ok();
    let named = named_tests();
    let missing: Vec<_> =
        named.iter().filter(|name| !tests.contains(&format!("fn {name}("))).collect();
    assert!(named.len() > 50 && missing.is_empty(), "{missing:?}");
}

#[test]
fn the_threat_model_and_the_breaks_name_the_same_tests() {
    let breaks = list::read(repository()).unwrap();
    let broken: BTreeSet<_> = breaks.iter().flat_map(|fault| fault.fails.keys().cloned()).collect();
    let named = named_tests();
    let in_only_one: Vec<_> = named.symmetric_difference(&broken).collect();
    assert!(in_only_one.is_empty(), "see tests/guards/rounds: {in_only_one:#?}");
}

#[test]
fn each_break_still_fits_the_code_and_has_its_tests_to_itself_in_its_round() {
    let (mut files, mut tests, mut faults) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    let breaks = list::read(repository()).unwrap();
    for one in &breaks {
        assert!(one.fails.keys().all(|test| tests.insert((&one.round, test))), "{}", one.what);
        for edit in &one.edits {
            let read = || fs::read_to_string(repository().join(&edit.file)).unwrap_or_default();
            let text = files.entry((&one.round, &edit.file)).or_insert_with(read);
            match one.apply(edit, text) {
                Ok(broken) => *text = broken,
                Err(fault) => faults.push(fault.to_string()),
            }
        }
    }
    assert!(faults.is_empty(), "move these breaks with the code:\n{}", faults.join("\n"));
}
