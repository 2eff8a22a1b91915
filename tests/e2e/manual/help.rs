//! These tests check `--help`, `--version`, completions and man pages.

use std::{fs, iter};

use clap::{ArgMatches, Command};
use ringwall_lab::{Program, binary};

use super::commands::{faults, parse};

/// Lists every command, with the words that lead to it.
fn commands() -> Vec<(Vec<String>, Command)> {
    let mut found = vec![(vec!["ringwall".to_owned()], ringwall::cli::command())];
    let mut next = 0;
    while let Some((path, command)) = found.get(next).cloned() {
        for inner in command.get_subcommands() {
            found.push(([&path[..], &[inner.get_name().to_owned()]].concat(), inner.clone()));
        }
        next += 1;
    }
    found
}

/// Gives the lines under the heading of examples in a help text.
fn examples(help: &str) -> Vec<&str> {
    let rest = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
    rest.take_while(|line| !line.is_empty()).map(str::trim).collect()
}

fn path_of(matches: &ArgMatches) -> Vec<String> {
    let inner = iter::successors(Some(("ringwall", matches)), |(_, outer)| outer.subcommand());
    inner.map(|(name, _)| name.to_owned()).collect()
}

fn ringwall() -> Program {
    Program::new(binary("ringwall"))
}

#[test]
fn each_command_has_an_example_of_itself_and_each_example_parses() {
    for (path, command) in commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = examples(&help);
        for line in &examples {
            assert!(!parse(line).is_empty(), "{path:?}: `{line}` is no command");
            assert_eq!(faults(line).next().map(|error| error.to_string()), None, "{line}");
        }
        let mut shown = examples.iter().flat_map(|line| parse(line)).flatten();
        assert!(
            shown.any(|example| path_of(&example).starts_with(&path)),
            "{path:?} has no example"
        );
    }
}

#[test]
fn each_command_and_argument_is_described() {
    ringwall::cli::command().debug_assert();
    for (path, command) in commands() {
        assert!(command.get_about().is_some(), "{path:?}");
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{path:?}: {}", argument.get_id());
        }
    }
}

#[test]
fn each_command_of_the_proxy_and_of_init_has_an_example() {
    for name in ["ringwall-proxy", "ringwall-init"] {
        let program = || Program::new(binary(name));
        let help = program().arg("--help").ok();
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
        assert!(commands.len() > 1, "{help}");
        for command in commands.into_iter().filter(|command| *command != "help") {
            let help = program().args([command, "--help"]).ok();
            let start = format!("{name} {command}");
            let rest = examples(&help).into_iter().find_map(|line| line.split_once(&start));
            let words = shlex::split(rest.unwrap_or_else(|| panic!("{help}")).1).unwrap();
            // An unknown flag is refused before `--help` is reached, and nothing is started.
            let flags = words.iter().take_while(|word| *word != "--");
            program().arg(command).args(flags).arg("--help").run().code(0).says("Usage:");
        }
    }
}

#[test]
fn the_three_programs_give_one_version() {
    for name in ["ringwall", "ringwall-proxy", "ringwall-init"] {
        let said = Program::new(binary(name)).arg("--version").ok();
        assert_eq!(said, format!("{name} {}\n", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = ringwall().args(["completions", "bash"]).ok();
    let ask = r#"source /dev/stdin; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _ringwall ringwall "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
    for (typed, completed) in [
        ("ringwall doc", "doctor"),
        ("ringwall policy ch", "check"),
        ("ringwall work --dry", "--dry-run"),
        ("ringwall init --preset cl", "claude"),
    ] {
        let bash = Program::new("bash").args(["-c", ask, "bash"]).args(typed.split(' '));
        assert_eq!(bash.input(&script).ok().trim(), completed);
    }
}

#[test]
fn the_scripts_for_zsh_and_fish_know_each_command() {
    for shell in ["zsh", "fish"] {
        let script = ringwall().args(["completions", shell]).ok();
        for (_, command) in commands().iter().skip(1) {
            let name = command.get_name();
            let offer = if shell == "zsh" { format!("'{name}:") } else { format!("-a \"{name}\"") };
            assert!(script.contains(&offer), "{shell}: {name}");
        }
    }
    ringwall().args(["completions", "csh"]).run().code(2).says("bash");
}

#[test]
fn each_command_has_a_man_page_with_its_examples() {
    let top = tempfile::tempdir().unwrap();
    let folder = top.path().join("share/man1");
    ringwall().arg("man").arg(&folder).ok();
    assert_eq!(folder.read_dir().unwrap().count(), commands().len());
    for (path, command) in commands() {
        let page = fs::read_to_string(folder.join(path.join("-") + ".1")).unwrap();
        let plain = page.replace("\\-", "-").replace("\\*(Aq", "'");
        let help = command.get_after_help().unwrap().to_string();
        assert!(plain.contains(&format!(".nf\n{}\n.fi", examples(&help).join("\n"))), "{page}");
    }
    let taken = folder.join("ringwall.1");
    ringwall().arg("man").arg(taken).run().code(4).says("cannot write man pages");
}

#[test]
fn the_help_lists_each_command_once_and_starts_with_a_newcomers_five() {
    let help = ringwall().arg("--help").ok();
    let (list, _) = help.split_once("Options:").unwrap();
    let mut listed: Vec<_> =
        list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert_eq!(listed[..5], ["doctor", "init", "login", "run", "allow"]);
    let command = ringwall::cli::command();
    let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    let mut all: Vec<_> = shown.map(Command::get_name).collect();
    [&mut listed, &mut all].into_iter().for_each(|names| names.sort());
    assert_eq!(listed, all);
}
