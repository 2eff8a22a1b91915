//! This module finds the programs that a script calls by name. It serves only a warning, so it may
//! miss some.

use std::sync::LazyLock;

use regex_lite::Regex;

/// No real hook calls more programs than this, and each name becomes an argument of a command.
const MAX_PROGRAMS: usize = 64;

/// A command can follow each of these shell words.
const LEADING_WORDS: [&str; 11] =
    ["if", "elif", "then", "else", "while", "until", "do", "exec", "time", "!", "{"];

/// This matches the parts of a script that hold no command. They are, in order: here documents,
/// quoted text, escapes, comments, arithmetic and `[[` tests, parameters, arrays, and the patterns
/// of a `case`.
static INERT: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r#"<<-?\s*['"\\]?[A-Za-z_]+(?s:.*?)\n\t*[A-Z_]+(?:\n|$)"#,
        r#"'[^']*'|"(?:\\(?s:.)|[^"\\])*""#,
        r"\\(?s:.)",
        r"(?m:(?:^|[ \t])#.*)",
        r"\(\(.*?\)\)|\[\[.*?\]\]",
        r"\$\{[^}]*\}",
        r"=\([^)]*\)",
        r"(?:\sin|;;)\s+\(?[^\n();]+\)",
    ];
    Regex::new(&parts.join("|")).expect("the pattern is fixed")
});

static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\s*(?:function\s+([\w-]+)|([\w-]+)\s*\(\))").expect("the pattern is fixed")
});

/// Returns the script's interpreter and, for a shell script, each command, in the order of their
/// first use.
pub(super) fn programs(script: &str) -> Vec<String> {
    let first_line = script.lines().next().and_then(|line| line.strip_prefix("#!"));
    let mut words = first_line.into_iter().flat_map(str::split_whitespace);
    let interpreter = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'));
    let mut programs: Vec<_> = interpreter.into_iter().map(str::to_owned).collect();
    if interpreter.is_none_or(|name| name.ends_with("sh")) && !script.contains('\0') {
        programs.extend(commands(script));
    }
    let mut found = Vec::new();
    for program in programs {
        if is_name(&program) && !found.contains(&program) && found.len() < MAX_PROGRAMS {
            found.push(program);
        }
    }
    found
}

fn commands(script: &str) -> Vec<String> {
    let functions =
        FUNCTION.captures_iter(script).filter_map(|found| found.get(1).or(found.get(2)));
    let functions: Vec<_> = functions.map(|name| name.as_str()).collect();
    let plain = INERT.replace_all(script, |found: &regex_lite::Captures| {
        let ends_command =
            found[0].starts_with("<<") || found[0].trim_start().starts_with(['i', ';']);
        if ends_command { "\n" } else { "$" }
    });
    let plain = plain.replace(">&", ">").replace("&>", " >").replace("()", ";");
    let commands = plain.split(['\n', ';', '&', '|', '(', '`']).filter_map(|command| {
        let mut words = command.split_whitespace();
        words
            .find(|word| !LEADING_WORDS.contains(word) && !word.contains('='))
            .map(|name| name.trim_end_matches(')'))
    });
    // The image's shell recognises its own builtins, but it need not be bash, so bash's are left
    // out here.
    let of_bash = ["function", "source", "declare", "shopt", "let", "mapfile", "pushd", "popd"];
    let is_program = |name: &&str| !functions.contains(name) && !of_bash.contains(name);
    commands.filter(is_program).map(str::to_owned).collect()
}

/// Says whether `word` is a name to look up or an absolute path. A relative path is in the
/// checkout, and not in the image.
fn is_name(word: &str) -> bool {
    let is_plain =
        word.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._+-".contains(letter));
    let starts_well =
        word.starts_with(|first: char| first.is_ascii_alphabetic()) && !word.contains('/');
    is_plain && word.len() <= 255 && (starts_well || word.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_found_and_text_is_not() {
        let script = r#"#!/usr/bin/env bash
# don't mind this
ARGS=(hook-impl --config=x)
check() { linter "$@" 2>&1 | tee log; }
case "$1" in
  merge|squash) exit 0 ;;
  *) CI=1 /opt/tool/run \
       more ;;
esac
cat <<EOF
please install something
EOF
if [ -x "$PYTHON" ]; then exec "$PYTHON" -m x; else check && exec pre-commit; fi
echo "one; two
three" $(date) ; ./local.sh
"#;
        let expected = "bash linter tee case exit /opt/tool/run esac cat pre-commit fi echo date";
        assert_eq!(programs(script).join(" "), expected);
        assert_eq!(programs("#!/usr/bin/ruby -w\nputs 1\n"), ["/usr/bin/ruby"]);
        assert_eq!(programs("npx lint-staged\r\n"), ["npx"]);
    }
}
