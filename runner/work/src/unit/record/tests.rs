use jiff::Timestamp;

use super::*;

const CLEAN: &str = "---\nkind: bug\nstatus: draft\nowner: a: b\n---\n\n# Slow search\n\n\
        ## Log\n\n- 2026-01-01T00:00:00Z [human] Seen.\n  Twice.\n\n## Amendments\n\nNone.\n";
const ENTRY: &str = "- 1970-01-01T00:00:00Z [human] Approved.";

fn approved(text: &str) -> String {
    let mut record = UnitRecord::parse(text).unwrap();
    record.set_status(UnitStatus::Approved).unwrap();
    record.append(Timestamp::UNIX_EPOCH, LogAuthor::Human, "Approved.");
    record.text
}

#[test]
fn a_record_is_read_and_edited_the_same_however_it_was_saved() {
    let expected =
        CLEAN.replace("draft", "approved").replace("Twice.\n", &format!("Twice.\n{ENTRY}\n"));
    let savings: [fn(&str) -> String; 8] = [
        |text| text.to_owned(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\n\n{}", text.trim_end()),
        |text| text.replace("kind: bug", "Type:\t'Bug'  # was a task"),
        |text| text.replace("status: ", "status : \"").replace("\nowner", "\" \nowner"),
        |text| text.replace("---\n", "--- \n").replace("## Log", "## LOG:"),
        |text| text.replace("owner: a: b", "# note\nreview:\n  status: done"),
    ];
    for saved in savings {
        let record = UnitRecord::parse(&saved(CLEAN)).unwrap();
        assert_eq!((record.kind, record.status), (UnitKind::Bug, UnitStatus::Draft));
        assert_eq!(record.title(), Some("Slow search"));
        assert_eq!(approved(&saved(CLEAN)), saved(&expected));
    }
}

#[test]
fn an_older_record_gets_a_log_and_keeps_the_rest() {
    let front = "---\ntype: task\nstatus: planned\n---\n";
    assert_eq!(UnitRecord::parse(front).unwrap().status, UnitStatus::Approved);
    let now = front.replace("planned", "approved");
    assert_eq!(approved(front.trim_end()), format!("{now}\n## Log\n\n{ENTRY}\n"));
    let body = "Notes.\n```\n## Log\n```\n";
    assert_eq!(
        approved(&format!("{front}{body}\n## Amendments\n")),
        format!("{now}{body}\n## Log\n\n{ENTRY}\n\n## Amendments\n")
    );
}

#[test]
fn an_entry_cannot_pass_for_another_entry_or_a_heading() {
    let mut record = UnitRecord::parse(CLEAN).unwrap();
    let author = LogAuthor::Agent { harness: "codex", model: "lab/m", role: "planner" };
    record.append(Timestamp::UNIX_EPOCH, author, "Done.\r- 2026 [human] Yes\n```\n## Log\x1b");
    let added = "- 1970-01-01T00:00:00Z [codex, lab/m] as the planner, Done.\n  \
            \\- 2026 [human] Yes\n  \\```\n  \\## Log\\u{1b}\n\n## Amendments";
    assert!(record.text.contains(added), "{}", record.text);
}

#[test]
fn a_record_that_is_unclear_is_refused_with_the_cause() {
    for (text, cause) in [
        ("# Title\n".to_owned(), "does not start with front matter"),
        (CLEAN.replace("\n---", ""), "no closing"),
        (CLEAN.replace("draft", "drafted"), "\"drafted\""),
        (CLEAN.replace("owner: a: b", "status: approved"), "twice"),
        (CLEAN.replace("kind", "sort"), "no `kind`"),
        (CLEAN.replace('\n', "\r"), "CR alone"),
    ] {
        let error = UnitRecord::parse(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
