//! Each `ringwall` command that is written down anywhere goes through the real parser.

use std::fs;

use clap::ArgMatches;
use clap::error::{ContextKind, ErrorKind};
use ringwall_lab::{Program, repository};

use super::page::Page;

/// The parser checks the values of these placeholders, so each is given a valid one.
const PLACEHOLDERS: [(&str, &str); 5] = [
    ("SEQ:HASH", "1:0000000000000000000000000000000000000000000000000000000000000000"),
    ("HARNESS", "claude"),
    ("HOST", "a.test"),
    ("SHELL", "bash"),
    ("TIME", "1h"),
];

/// Gives what the parser makes of each `ringwall` command in a line of shell.
pub(super) fn parse(line: &str) -> Vec<Result<ArgMatches, clap::Error>> {
    let words = shlex::split(line.trim_end_matches('\\'));
    let words = words.unwrap_or_else(|| panic!("no shell would read `{line}`"));
    let commands = words.split(|word| ["|", "&&", "||", "&", ">", ">>"].contains(&word.as_str()));
    let ours = commands.filter_map(|words| {
        let start = words.iter().position(|word| word != "sudo" && !word.contains('='))?;
        Some(&words[start..]).filter(|words| words[0] == "ringwall")
    });
    ours.map(|words| {
        ringwall::cli::command().try_get_matches_from(words.iter().map(|word| filled(word)))
    })
    .collect()
}

fn filled(word: &str) -> &str {
    PLACEHOLDERS.iter().find(|(name, _)| *name == word).map_or(word, |(_, value)| value)
}

/// Tells why a line could not be run as it stands.
pub(super) fn faults(line: &str) -> impl Iterator<Item = clap::Error> {
    parse(line).into_iter().filter_map(Result::err).filter(|error| error.exit_code() != 0)
}

/// Tells the same of a command that is named in a sentence, where it may lack arguments.
fn faults_of_mention(text: &str) -> impl Iterator<Item = clap::Error> + use<> {
    let line = text.replace("...]", "]").replace(['[', ']', '…'], "");
    let lacks = |error: &clap::Error| {
        error.get(ContextKind::InvalidValue).is_some_and(|value| value.to_string().is_empty())
            || matches!(
                error.kind(),
                ErrorKind::MissingRequiredArgument
                    | ErrorKind::MissingSubcommand
                    | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            )
    };
    faults(&line).filter(|error| !lacks(error)).collect::<Vec<_>>().into_iter()
}

#[test]
fn a_wrong_command_flag_or_value_is_found() {
    assert_eq!(parse("A=b ringwall run -- id | ringwall audit > file # ringwall").len(), 2);
    for line in ["ringwall rnu", "true && ringwall run --loud", "ringwall allow HOST --for ever"] {
        assert_eq!((faults(line).count(), faults_of_mention(line).count()), (1, 1), "{line}");
    }
    let line = "ringwall learn";
    assert_eq!((faults(line).count(), faults_of_mention(line).count()), (1, 0));
}

#[test]
fn each_command_in_the_manual_is_one_that_ringwall_takes() {
    let (mut parsed, mut wrong) = (0, Vec::new());
    for page in Page::all() {
        let tell = |line: &str, error| format!("{}: {line}\n{error}", page.path.display());
        for step in page.steps().iter().filter(|step| step.line.contains("ringwall ")) {
            parsed += parse(step.line).len();
            wrong.extend(faults(step.line).map(|error| tell(step.line, error)));
        }
        for span in page.spans.iter().filter(|span| span.starts_with("ringwall ")) {
            wrong.extend(faults_of_mention(span).map(|error| tell(span, error)));
        }
    }
    assert!(parsed > 0 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_command_that_a_message_advises_is_one_that_ringwall_takes() {
    let sources = Program::new("grep").dir(repository());
    let sources = sources.args(["-rlF", "`ringwall ", "policy", "proxy", "runner/src"]).ok();
    let mut wrong = Vec::new();
    for path in sources.lines().filter(|path| !path.contains("/target/")) {
        let source = fs::read_to_string(repository().join(path)).unwrap();
        let advised = source.split("`ringwall ").skip(1).filter_map(|rest| rest.split_once('`'));
        for (words, _) in advised {
            // What is filled in when the message is made cannot be checked, nor what follows it.
            let line = format!("ringwall {}", words.split(['{', '\n', '\\']).next().unwrap());
            let line = line.trim_end_matches(['\'', '#']);
            wrong.extend(faults_of_mention(line).map(|error| format!("{path}: {line}\n{error}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
