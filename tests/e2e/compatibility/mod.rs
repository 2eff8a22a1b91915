//! These tests hold the two promises of docs/compatibility.md to the files in `tests/fixtures`.

mod audit_records;
mod damage;
mod machine;
mod newer;
mod record;
mod stored;
mod surface;

use std::path::PathBuf;

use ringwall_lab::repository;

fn fixture(path: &str) -> PathBuf {
    repository().join("tests/fixtures").join(path)
}

/// Lists each release that has a fixture.
fn releases() -> Vec<String> {
    let names = fixture("").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.retain(|name| name.starts_with(char::is_numeric));
    assert!(names.contains(&"0.1.0".to_owned()));
    names
}
