//! The markup in these tests follows Jira's "Text Formatting Notation Help", and the parser in
//! Atlassian's `editor-wikimarkup-transformer`.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::links;
use crate::tracker::text::{self, without_invisible};

const URL: &str = "https://a.test/browse/A-9";

/// Returns the blockers and the children, with `URL` standing for an issue's address on both sides.
fn named(body: &str) -> [String; 2] {
    let listed = links(&without_invisible(&body.replace("URL", URL)));
    [listed.blockers, listed.children].map(|names| {
        names.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ").replace(URL, "URL")
    })
}

#[test]
fn a_list_of_blockers_lasts_from_its_heading_to_the_next_of_that_level() {
    for (body, blockers) in [
        (
            "A-1\r\nh2. Blocked by\r\n* A-2\r\nh3. Why A-3\r\nA-4.\r\nh2. Notes\r\nA-5",
            "A-2 A-3 A-4",
        ),
        ("h1.Depends On:\nA-1\nh2. Notes\nA-2", "A-1"),
        (" h2. (x) {color:red}*Blocked by*{color}\nA-1", "A-1"),
        ("h3. Blocked by\nA-1\nh4. More\nA-2\nh3. Notes\nA-3", "A-1 A-2"),
        ("{quote}h2. Blocked by\nA-1{quote}A-2", "A-1 A-2"),
        ("{panel:bgColor=#fff|title=Blocked by}\nA-1\n{panel}\nA-2", "A-1"),
        ("{panel:title=Notes}\nA-1\nh2. Blocked by\nA-2{panel}", "A-2"),
        ("It is blocked by A-1, as h2. Blocked by\nA-2", ""),
    ] {
        assert_eq!(named(body), [blockers, ""], "{body}");
    }
}

#[test]
fn a_blocker_counts_in_any_list_link_or_emphasis() {
    for (list, blockers) in [
        ("# First\n## A-1\n#* A-2\n# Last\n- A-3\n----\nA-4", "A-1 A-2 A-3 A-4"),
        ("[A-1], [the login|URL] and [A-2|https://b.test/]", "A-1 URL A-2 https://b.test/"),
        ("[URL|URL|smart-link]", "URL"),
        ("*A-1* _A-2_ -A-3- +A-4+ {*}A-5{*} ??A-6??", "A-1 A-2 A-3 A-4 A-5 A-6"),
        ("||Key||Why||\n|A-1|login|\nbq. A-2\\\\A\\-3", "A-1 A-2 A-3"),
        ("<!-- A-1 -->\n<T>\nA-2\n\n    A-3\n[a]: URL", "A-1 A-2 A-3 URL"),
        ("#7, a/b#8 and linear:e-1", "#7 a/b#8 E-1"),
    ] {
        assert_eq!(named(&format!("h2. Blocked by\n{list}")), [blockers, ""], "{list}");
    }
}

#[test]
fn code_holds_no_link_and_no_heading() {
    for (body, blockers) in [
        ("h2. Blocked by\n{code:java}\nA-1\nh2. Notes\n{code}\nA-2 {{UTF-8}}", "A-2"),
        ("h2. Blocked by\nA-1{noformat}A-2 {code}{NOFORMAT}A-3 {code}", "A-1 A-3"),
        ("{noformat}\nh2. Blocked by\n## Blocked by\n{noformat}\nA-1", ""),
        ("{code}\nh2. Blocked by\nA-1 {{\nA-2 }}", "A-1 A-2"),
        ("\\{code}\nh2. Blocked by\nA-1\n{code}A-2{code}", "A-1"),
    ] {
        assert_eq!(named(body), [blockers, ""], "{body}");
    }
}

#[test]
fn a_child_starts_its_line() {
    for (list, children) in [
        ("# A-1 Search (after A-2)\n## [A-3], *A-4*\n# Like A-5\n# A-6", "A-1 A-3 A-4 A-6"),
        ("* [Search|URL] A-1\n* (/) A-2\n- [ ] A-3\n|A-4|after A-5|", "URL A-2 A-3 A-4"),
        ("* [URL|URL|smart-link] A-1\n1. [Search](URL)", "URL A-1 URL"),
        ("* -A-1-\n{code}\nA-2\n{code}\nh3. Later\nA-3\nh1. Notes\nA-4", "A-3"),
    ] {
        assert_eq!(named(&format!("h2. Sub-tasks\n{list}")), ["", children], "{list}");
    }
    assert_eq!(named("h2. Tasks\nA-1\nh3. Blocked by\nA-2\nh3. More\nA-3"), ["A-2", "A-1 A-3"]);
    assert_eq!(named("h3. Tasks\nA-1"), ["", ""]);
}

#[test]
fn a_heading_that_was_typed_as_markdown_counts() {
    for (body, blockers, children) in [
        ("## Blocked by\n- A-1\n### Why\nA-2\n## Notes\nA-3", "A-1 A-2", ""),
        ("# Blocked by\n[A-1]\n\n# Notes\nA-2", "A-1", ""),
        ("**Depends on:**\n---\nA-1\n---\nA-2\n\nNotes\n===\nA-3", "A-1 A-2", ""),
        ("## Blocked by\n# The login\n# A-1\n## and\n# A-2\nh2. Notes\nA-3", "A-1 A-2", ""),
        ("## Blocked by\n### Why\n----\n* The\nlogin\n----\n*# Also\nA-1", "A-1", ""),
        ("## Blocked by\nA-1\n## Tasks\n# A-2\n## Notes\n* A-3", "A-1", "A-2"),
    ] {
        assert_eq!(named(body), [blockers, children], "{body}");
    }
}

#[test]
fn markup_that_is_never_closed_takes_linear_time() {
    let start = Instant::now();
    for piece in ["{{", "{code:x}", "{panel:", "[", "[a](", "* ", "h2.", "|", "[x]", "## a\n", "-"]
    {
        let junk = piece.repeat(200_000 / piece.len());
        let body = format!("h2. Tasks\n{junk}\nh2. Blocked by\nA-1\n{junk}\n}}}}");
        assert_eq!(named(&body)[0], "A-1", "{piece}");
    }
    // This takes about a second. Reading the rest again for each piece would take many minutes.
    assert!(start.elapsed() < Duration::from_secs(60));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn a_blocker_that_markdown_finds_is_found(
        body in r"((## Blocked by|# Depends on|Blocked by\n---|## Notes|## Tasks|### Why|----|Text|\* Text|\*# Text|[-*#] A-[1-9]|> A-[1-9]\.|1\. \*\*A-[1-9]\*\*|)\n){1,8}"
    ) {
        let found = links(&body).blockers;
        for blocker in text::links(&body).blockers {
            prop_assert!(found.contains(&blocker), "{blocker} is lost from {body:?}");
        }
    }

    #[test]
    fn any_text_leaves_an_earlier_blocker_alone(rest in r"([{}\[\]()|\\\n #*é-]|h2\.|code|panel:|A-2){0,24}") {
        let blockers = links(&format!("h2. Blocked by\nA-1\n{rest}")).blockers;
        prop_assert_eq!(blockers[0].to_string(), "A-1");
    }
}
