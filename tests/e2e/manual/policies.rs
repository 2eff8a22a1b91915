//! These tests parse the policies and other files that the manual shows.

use ringwall_lab::{Program, repository};
use ringwall_policy::baseline::Baseline;
use ringwall_policy::{Defaults, Policy};

use super::page::Page;

#[test]
fn each_toml_example_is_valid() {
    let (mut shown, mut faults) = (0, Vec::new());
    let breaks =
        Program::new("sh").args(["-c", "cat tests/guards/rounds/*"]).dir(repository()).ok();
    for page in Page::all() {
        for block in page.blocks_in("toml") {
            if block.starts_with("[[break]]") {
                assert!(breaks.contains(block), "no round has this break:\n{block}");
                continue;
            }
            let version = if block.contains("version = ") { "" } else { "version = 1\n" };
            let text = format!("{version}{block}");
            let fault = if text.contains("[baseline]") {
                Baseline::parse(&text).err()
            } else if ["[history]", "[home]", "[kubernetes]"].iter().any(|own| text.contains(own)) {
                Defaults::parse(&text).err()
            } else {
                Policy::parse(&text).err()
            };
            faults.extend(fault.map(|fault| format!("{}: {fault}", page.path.display())));
            shown += 1;
        }
    }
    assert!(shown > 0 && faults.is_empty(), "{faults:#?}");
}
