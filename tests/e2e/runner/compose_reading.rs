//! A project's Compose file is read as the real Compose reads it.

use ringwall_lab::Project;
use serde_json::{Value, json};

/// Compose accepts this file, although parts of it break the YAML standard.
const AWKWARD: &str = r#"x-base: &base.v1
  user: "1000"
  command: gone
services:
  db:
    <<: [*base.v1, {user: other, working_dir: /srv}]
    image:	"postgres:17"
    healthcheck:
      test: [
        "CMD", "pg_isready",
      ]
    entrypoint: [
"a:b", ?c, # Not a member.
      'two
lines'
]
    environment: {
      FRACTION: 1.10, OCTAL: 010, HEX: 0X1F, BITS: 0b11, APART: 1_000, EIGHTS: 089, ZERO: 0,
      LARGE: 1234567.5, SMALL: 0.00001, POWER: 12e03, SIGNED: +12, VERSION: 1.2.3, TIME: 1:30,
      FLAG: True, WORD: yes, KEPT: !!str 010, QUOTED: "1.10", DASH: -a, GONE: a
    }
---
services:
  db:
    command: !reset null
    environment:
      GONE: !reset null
---
services:
  db:
    command: 'sh -c #1'
    environment:
      LAST: |
        no line end"#;

#[test]
fn a_copy_has_the_values_that_compose_reads_however_the_file_is_written() {
    let project = Project::new();
    let replaced = "services:\n  db:\n    environment: !override [ONLY=1]\n    command: null\n";
    for (main, extra) in [
        (AWKWARD.to_owned(), "{}"),
        (format!("\u{feff}{}", AWKWARD.replace('\n', "\r\n")), replaced),
    ] {
        project.write("compose.yaml", main);
        project.write("compose.override.yaml", extra);
        project.set_policy("[[service]]\nname = 'db'\nport = 5432\ncompose = 'db'");
        let config = project.program("docker").args(["compose", "config", "--format", "json"]);
        let real = &config.run().code(0).json()["services"]["db"];

        let accepted =
            project.sh("cat ~/.local/state/ringwall/projects/*/accepted/ringwall.toml").ok();
        let accepted: toml_edit::DocumentMut = accepted.parse().unwrap();
        let copy: Value =
            serde_json::from_str(accepted["snapshot"]["copies"]["db"].as_str().unwrap()).unwrap();
        let keys = |env| ["image", "entrypoint", "command", "user", "working_dir", env];
        assert_eq!(
            json!(keys("env").map(|key| &copy[key])),
            json!(keys("environment").map(|key| &real[key]))
        );
    }
}
