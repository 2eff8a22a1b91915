//! Each test covers one way in which people write front matter differently.

use super::*;

/// Returns the token under the key `kind`, and the body.
fn kind_and_body(text: &str) -> Option<(&str, &str)> {
    let (front, body) = FrontMatter::split(text)?;
    Some((&text[front.top_level("kind").next()?.token_range()], body))
}

/// Reads the value of the key `a` from `lines` as a token, as a line and as a paragraph.
fn readings(lines: &str) -> [String; 3] {
    let text = format!("---\n{lines}\n---\n");
    let front = FrontMatter::find(&text).unwrap();
    let field = front.top_level("a").next().unwrap();
    [text[field.token_range()].to_owned(), field.line().to_owned(), field.paragraph()]
}

#[test]
fn byte_order_marks_and_white_space_may_come_first() {
    for start in ["", "\u{feff}", "\u{feff}\u{feff}", "\n \n", "\u{feff}\n", "\n\u{feff}", "  "] {
        let text = format!("{start}---\nkind: bug\n---\nBody");
        assert_eq!(kind_and_body(&text), Some(("bug", "Body")), "{start:?}");
    }
}

#[test]
fn lines_may_end_in_lf_crlf_or_cr() {
    for end in ["\n", "\r\n", "\r"] {
        let text = "---\nkind: bug\n---\nBody".replace('\n', end);
        assert_eq!(kind_and_body(&text), Some(("bug", "Body")), "{end:?}");
    }
}

#[test]
fn front_matter_must_come_before_all_other_text() {
    for text in ["", "Text\n---\nkind: bug\n---\n", "----\nkind: bug\n---\n", "--- a\n---\n"] {
        assert!(FrontMatter::find(text).is_none(), "{text:?}");
    }
}

#[test]
fn dashes_or_dots_close_it_unless_they_are_indented() {
    for close in ["---", "...", "--- \t", "note: |\n  ---\n  ...\n---"] {
        let text = format!("--- \n\nkind: bug\n{close}\nBody\n---\n");
        assert_eq!(kind_and_body(&text), Some(("bug", "Body\n---\n")), "{close:?}");
    }
    assert_eq!(kind_and_body("---\nkind: bug\n---"), Some(("bug", "")));
}

#[test]
fn without_a_closing_line_it_has_fields_and_no_body() {
    let text = "---\nkind: bug\n";
    let front = FrontMatter::find(text).unwrap();
    assert_eq!((front.fields().count(), front.body()), (1, None));
    assert!(FrontMatter::split(text).is_none());
}

#[test]
fn a_key_may_have_any_case_quotes_or_hyphens() {
    for key in ["depends_on", "Depends_On", "depends-on", "'depends_on'", "  depends_on\t"] {
        let text = format!("---\n{key}: 3\n---\n");
        assert_eq!(FrontMatter::find(&text).unwrap().top_level("depends_on").count(), 1, "{key}");
    }
}

#[test]
fn nested_and_repeated_keys_are_kept_and_told_apart() {
    let front = FrontMatter::find("---\nreview:\n  a: 1\na: 2\na: 3\n# a: 4\n---\n").unwrap();
    let all = front.fields().filter(|field| field.has_key("a")).map(|field| field.line());
    assert_eq!(all.collect::<Vec<_>>(), ["1", "2", "3"]);
    assert_eq!(front.top_level("a").map(|field| field.line()).collect::<Vec<_>>(), ["2", "3"]);
}

#[test]
fn straight_quotes_are_removed_and_curly_ones_only_from_a_token() {
    assert_eq!(readings("a: \"b\""), ["b"; 3]);
    assert_eq!(readings("a:'b' "), ["b"; 3]);
    assert_eq!(readings("a: “b”"), ["b", "“b”", "“b”"]);
}

#[test]
fn a_value_may_have_colons() {
    assert_eq!(readings("a: Use when: https://a.test"), ["Use when: https://a.test"; 3]);
}

#[test]
fn a_comment_ends_a_token_and_is_part_of_prose() {
    assert_eq!(readings("a: Fix #12"), ["Fix", "Fix #12", "Fix #12"]);
    assert_eq!(readings("a: 'b'\t# was c")[0], "b");
    assert_eq!(readings("a: b#1"), ["b#1"; 3]);
}

#[test]
fn a_paragraph_goes_on_over_indented_lines() {
    for value in [">-\n  b:\n  c", "|\n  b:\n  c", "b:\n c", "\n  'b:\n  c'"] {
        assert_eq!(readings(&format!("a: {value}\n# d\ne: f"))[2], "b: c", "{value}");
    }
}

#[test]
fn a_list_goes_on_until_the_next_key() {
    let front = FrontMatter::find("---\na: [1,\n2]\n\n- 3\nb: 4\n- 5\n---\n").unwrap();
    let lines: Vec<_> = front.top_level("a").flat_map(|field| field.list_lines()).collect();
    assert_eq!(lines, [" [1,", "2]", "", "- 3"]);
}
