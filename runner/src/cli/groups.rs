//! This module groups the commands for `ringwall --help`, which clap would give as one list.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Start here", &["doctor", "init", "login", "run", "allow"]),
    ("A running sandbox", &["status", "attach", "connect", "ssh-config", "inbox", "land", "stop"]),
    (
        "The policy, and what it let through",
        &["policy", "learn", "prove", "audit", "report", "metrics"],
    ),
    (
        "Unattended work",
        &["unit", "work", "agent", "review", "address", "watch", "knowledge", "skills"],
    ),
    ("Runs, past and present", &["logs", "portal", "reopen", "analyze", "export"]),
    ("Upkeep", &["image", "kubernetes", "clean", "claim", "completions", "man"]),
];

pub(super) fn with_groups(command: Command) -> Command {
    let heading = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let width =
        GROUPS.iter().flat_map(|(_, names)| *names).map(|name| name.len()).max().unwrap_or(0);
    let mut list = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(list, "{heading}{title}:{heading:#}");
        for name in names {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            let _ = writeln!(
                list,
                "  {literal}{name:width$}{literal:#}  {}",
                about.cloned().unwrap_or_default()
            );
        }
        list.push('\n');
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}{{after-help}}"
    ))
}
