//! This module reads the outcome, which is the fenced `json` block that ends an agent's reply.
//!
//! It is lenient about form and strict about meaning: what could hide a finding is an error.

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::excerpt::clip;
use ringwall_policy::Severity;
use serde_json::Value;

use crate::store::{Choice, Claim, Decline, Finding, Objection, Outcome};

/// This is more than anyone could act on in one round.
const MAX_ITEMS: usize = 100;

/// This is a few paragraphs. The whole reply is kept in the step's folder.
const MAX_TEXT_BYTES: usize = 4000;

const MAX_ID_BYTES: usize = 60;

pub(super) fn parse(reply: &str) -> Result<Outcome> {
    let block = last_block(reply).context("it has no fenced json block")?;
    let mut values = serde_json::Deserializer::from_str(block).into_iter::<Value>();
    let block = values.next().context("its json block is empty")?;
    let block = block.context("its last json block is not valid JSON")?;
    let outcome = match text(&block["outcome"]).to_lowercase().replace(['_', ' '], "-").as_str() {
        "done" => Claim::Done,
        "needs-human" => Claim::NeedsHuman,
        "failed" => Claim::Failed,
        _ => bail!("`outcome` is not one of done, needs-human and failed"),
    };
    let objection = Objection {
        to: text(&block["send_back"]["to"]).to_lowercase(),
        reason: text(&block["send_back"]["reason"]),
    };
    Ok(Outcome {
        outcome,
        summary: text(&block["summary"]),
        questions: list(&block, "questions", |item| Ok(text(item)))?,
        afterwards: list(&block, "afterwards", |item| Ok(text(item)))?,
        decisions: list(&block, "decisions", choice)?,
        findings: list(&block, "findings", finding)?,
        declines: list(&block, "declines", decline)?,
        send_back: (!objection.reason.is_empty()).then_some(objection),
    })
}

/// Finds the last block. An earlier one may be one that the agent only quoted, so it is never used.
fn last_block(reply: &str) -> Option<&str> {
    const FENCE: &str = "```json";
    // No line starts or ends inside a JSON string, so a fence that is quoted in one is passed over.
    let opens = |&at: &usize| {
        let (before, after) = (&reply[..at], &reply[at + FENCE.len()..]);
        before.trim_end_matches([' ', '`']).chars().next_back().is_none_or(|c| c == '\n')
            || after.trim_start_matches(' ').starts_with(['\r', '\n'])
    };
    let at = reply.to_ascii_lowercase().rmatch_indices(FENCE).map(|(at, _)| at).find(opens)?;
    Some(&reply[at + FENCE.len()..])
}

fn list<T>(block: &Value, key: &str, read: impl Fn(&Value) -> Result<T>) -> Result<Vec<T>> {
    let items = match &block[key] {
        Value::Null => &[],
        Value::Array(items) => &items[..],
        one => std::slice::from_ref(one),
    };
    ensure!(items.len() <= MAX_ITEMS, "`{key}` has more than {MAX_ITEMS} entries");
    items.iter().filter(|item| *item != "").map(read).collect()
}

fn finding(item: &Value) -> Result<Finding> {
    let summary = text(&item["summary"]);
    ensure!(!summary.is_empty(), "a finding has no `summary`");
    let severity = match text(&item["severity"]).to_lowercase().as_str() {
        "" => None,
        "info" | "nit" | "minor" => Some(Severity::Low),
        word => Some(
            Severity::named(word).context("a `severity` is not low, medium, high or critical")?,
        ),
    };
    let blocking = match &item["blocking"] {
        Value::Null => severity.is_none_or(|severity| severity >= Severity::High),
        said => text(said).parse().ok().context("a finding's `blocking` is not true or false")?,
    };
    let path = text(&item["path"]);
    let path = path.trim_start_matches("/workspace/").trim_start_matches("./");
    Ok(Finding {
        id: id(&item["id"]),
        blocking,
        summary,
        severity,
        path: (!path.is_empty()).then(|| path.to_owned()),
        line: text(&item["line"]).parse().ok().filter(|&line| line > 0),
        repeats: Some(id(&item["repeats"])).filter(|id| !id.is_empty()),
        ..Finding::default()
    })
}

fn decline(item: &Value) -> Result<Decline> {
    let decline = Decline { finding: id(&item["finding"]), reason: text(&item["reason"]) };
    let is_whole = !decline.finding.is_empty() && !decline.reason.is_empty();
    ensure!(is_whole, "a decline needs a `finding` and a `reason`");
    Ok(decline)
}

fn choice(item: &Value) -> Result<Choice> {
    let words = match item.as_object() {
        Some(fields) => fields.values().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        None => text(item),
    };
    Ok(Choice { summary: clip(&words, MAX_TEXT_BYTES), flagged: text(&item["flagged"]) == "true" })
}

fn id(value: &Value) -> String {
    clip(&text(value).split_whitespace().collect::<Vec<_>>().join("-"), MAX_ID_BYTES)
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => clip(text.trim(), MAX_TEXT_BYTES),
        other => clip(&other.to_string(), MAX_TEXT_BYTES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::role::Brief;

    fn block(json: &str) -> Result<Outcome> {
        parse(&format!("Some words.\n```json\n{json}\n```\n"))
    }

    #[test]
    fn the_last_block_counts_however_it_is_set_out() {
        let json =
            r#"{"outcome": "Needs_Human", "summary": "use ```json here", "questions": "a?"}"#;
        for reply in [
            format!("```json\n{{\"outcome\": \"done\"}}\n```\nBut:\n```json\n{json}\n```"),
            format!("So.\r\n  ````JSON \r\n{json}\r\n````\r\nBye."),
            format!("Done.```json\n{json}```"),
            format!("```json {json} ```"),
        ] {
            let outcome = parse(&reply).unwrap();
            assert_eq!(
                (outcome.outcome, outcome.questions),
                (Claim::NeedsHuman, vec!["a?".into()])
            );
        }
    }

    #[test]
    fn a_bad_last_block_never_falls_back_to_a_quoted_one() {
        let quoted = "```json\n{\"outcome\": \"done\"}\n```\n";
        assert!(parse(quoted).is_ok());
        assert!(parse(&format!("{quoted}```json\n{{\"outcome\": \"fail")).is_err());
    }

    #[test]
    fn what_could_hide_a_finding_is_an_error() {
        assert!(parse("All tests pass.").is_err());
        for findings in [
            r#"["it crashes"]"#,
            r#"[{"summary": "x", "blocking": "maybe"}]"#,
            r#"[{"summary": "x", "severity": "catastrophic"}]"#,
        ] {
            assert!(block(&format!(r#"{{"outcome": "done", "findings": {findings}}}"#)).is_err());
        }
        let unsaid = r#"{"id": 1, "summary": "x", "path": "/workspace/a.rs", "line": "7"}"#;
        let found = block(&format!(r#"{{"outcome": "done", "findings": [{unsaid}]}}"#)).unwrap();
        let Finding { id, blocking, path, line, .. } = &found.findings[0];
        assert_eq!((&**id, *blocking, path.as_deref(), *line), ("1", true, Some("a.rs"), Some(7)));
    }

    #[test]
    fn an_agent_that_repeats_its_prompt_has_given_no_outcome() {
        assert!(parse(&Brief::default().render().unwrap()).is_err());
    }
}
