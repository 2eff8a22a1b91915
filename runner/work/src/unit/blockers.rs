//! This module reads which other units a unit's spec or record names as its blockers.

use crate::markdown::{FrontMatter, sections};

const KEYS: [&str; 2] = ["depends_on", "blocked_by"];
/// These words may come before or between the units on a line of a list.
const FILLERS: [&str; 6] = ["", "-", "+", "x", "changes", "and"];

/// Returns the units that `text` lists in its front matter, or under a heading such as "Blocked
/// by". A mention in prose is not a blocker, and `#12` is an issue and not a unit.
pub fn blocker_names(text: &str) -> Vec<String> {
    let text = text.trim_start_matches('\u{feff}');
    let front = FrontMatter::find(text);
    let mut names = Vec::new();
    for field in front.iter().flat_map(FrontMatter::fields) {
        if KEYS.iter().any(|key| field.has_key(key)) {
            let listed = field.list_lines().flat_map(words);
            names.extend(listed.filter(|word| word.starts_with(char::is_numeric)).map(name_in));
        }
    }
    let is_unit = |word: &&str| word.bytes().take_while(u8::is_ascii_digit).count() >= 4;
    let mut is_list_open = false;
    for section in sections(front.and_then(|front| front.body()).unwrap_or(text)) {
        // An agent's entry in a record's log is a list item, and must not be able to add a blocker.
        let starts_list = section.lists_blockers() && section.starts_its_line;
        // A list under `##` lasts until the next `##`, so that a `---` within it loses no blocker.
        if section.starts_its_line && section.heading.starts_with("## ") {
            is_list_open = starts_list;
        }
        if starts_list || is_list_open {
            for line in section.source.lines() {
                let listed = words(line).filter(|word| !FILLERS.contains(word));
                names.extend(listed.take_while(is_unit).map(name_in));
            }
        }
    }
    names
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || ",[]()`'\"*/:".contains(c))
}

/// Returns `word` without the full stop that may end its sentence.
fn name_in(word: &str) -> String {
    word.trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependencies_are_listed_and_never_only_mentioned() {
        for (text, names) in [
            (
                "---\nkind: task\ndepends_on: [3, \"0004-x\"]\ntimestamp: 2026-01-01\n---\n",
                &["3", "0004-x"][..],
            ),
            ("---\r\nblocked-by:\r\n  - 0003\r\nsupersedes: 0009\r\n---\r\n- 0008\r\n", &["0003"]),
            (
                "## Blocked by\n- [0003-a](../0003-a)\n* `changes/0004-b`: see 0009\n## Log\n0008",
                &["0003-a", "0004-b"],
            ),
            (
                "## depends on:\n0003, 0004 and 0005.\nThe 2026 budget, and #12.",
                &["0003", "0004", "0005"],
            ),
            ("This depends on 0003.\n---\ndepends_on: 4", &[]),
        ] {
            assert_eq!(blocker_names(text), names, "{text}");
        }
    }

    #[test]
    fn a_list_in_the_front_matter_is_read_in_each_form() {
        for text in [
            "\u{feff}\n---\ndepends_on: 3, 4\n---\n",
            "---\nDepends-On:\n- 3\n\n- '4'\nowner: 5\n---\n",
            "---\nplan:\n  blocked_by: [3]\ndepends_on: 4\n...\n5\n",
            "---\ndepends_on: [3, 4]\n",
        ] {
            assert_eq!(blocker_names(text), ["3", "4"], "{text}");
        }
    }

    #[test]
    fn a_heading_is_read_in_each_form_that_an_issue_may_use() {
        for heading in ["## Blocked by", "# Depends on", "## **Blocked-by:** ##", "Depends On\n---"]
        {
            assert_eq!(blocker_names(&format!("{heading}\n- 0003\n## Log\n- 0004\n")), ["0003"]);
        }
    }

    #[test]
    fn a_unit_counts_in_code_under_other_headings_and_around_a_rule() {
        for list in [
            "`0003`",
            "```\n0003\n```",
            "### First\n0003",
            "0003\n---",
            "Soon\n---\n0003",
            "# Soon\n0003",
        ] {
            assert_eq!(blocker_names(&format!("## Blocked by\n{list}\n")), ["0003"], "{list}");
        }
    }

    #[test]
    fn a_heading_in_code_or_in_an_entry_of_the_log_lists_nothing() {
        for text in
            ["```\n## Blocked by\n0003\n```\n", "## Log\n- Said\n  1. # Blocked by\n  0003\n"]
        {
            assert_eq!(blocker_names(text), [""; 0], "{text}");
        }
    }
}
