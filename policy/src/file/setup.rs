//! The `setup` keys of `[sandbox]`.

use super::reader::{Table, Value};
use super::secret::read_command;
use crate::{Error, Settings, Setup};

/// Reads the keys, and takes setup's own secrets out of the agent's.
pub(super) fn read(table: &Table, settings: &mut Settings) -> Result<(), Error> {
    let Some(command) = table.read("setup", read_script)? else {
        let stray = table.get("setup_allow").or(table.get("setup_secrets"));
        return stray.map_or(Ok(()), |stray| {
            let cause = format!("`{}` has no command to apply to", stray.key);
            Err(stray.error(cause, "add setup = \"npm ci\""))
        });
    };
    let secrets = table.each("setup_secrets", |value| {
        let name = value.word()?;
        let secret = settings.secrets.remove(&name).filter(|secret| !secret.hosts.is_empty());
        let missing = || {
            let fix = "list it once, and add a [secret.NAME] table with its hosts";
            value.error(format!("there is no secret {name:?} for setup to have"), fix)
        };
        secret.ok_or_else(missing).map(|secret| (name, secret))
    })?;
    let allow = table.each("setup_allow", Value::parse)?;
    settings.setup = Some(Setup { command, allow, secrets: secrets.into_iter().collect() });
    Ok(())
}

/// A script may have many lines, and its file may have been saved with CRLF.
fn read_script(value: Value) -> Result<Vec<String>, Error> {
    match value.text().map(str::trim) {
        Ok(script) if script.is_empty() || script.contains('\0') => {
            Err(value.expected("a command", "\"npm ci\""))
        }
        Ok(script) => Ok(vec!["sh".into(), "-ec".into(), script.replace("\r\n", "\n")]),
        Err(_) => read_command(value),
    }
}

#[cfg(test)]
mod tests {
    use crate::diff::Diff;
    use crate::{Decision, Policy, Question};

    const FILE: &str = "version = 1\n[network]\nallow = ['a.test']\ndeny = ['no.test']\n\
        [secret.MODEL]\nhosts = ['a.test']\n[secret.MIRROR]\nhosts = ['mirror.test']\n\
        [sandbox]\nsetup = 'make'\nsetup_secrets = ['MIRROR']\n\
        setup_allow = ['mirror.test', 'no.test']\n";

    fn gets(snapshot: &str) -> String {
        let policy = Policy::parse_snapshot(&format!("{FILE}[snapshot]\n{snapshot}")).unwrap();
        let hosts = ["a.test", "mirror.test", "no.test"].into_iter().filter(|host| {
            let target = host.parse().unwrap();
            matches!(policy.decide(Question::Connection(&target)), Decision::Allow(_))
        });
        hosts.chain(policy.secrets.keys().map(String::as_str)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_setup_has_its_hosts_and_secrets_and_deny_and_the_ceiling_bind_it() {
        assert_eq!(gets(""), "a.test MODEL");
        assert_eq!(gets("setup = true"), "a.test mirror.test MIRROR MODEL");
        assert_eq!(gets("setup = true\nrole = 'gates'"), "a.test mirror.test MIRROR");
        let narrow = "setup = true\nrole = 'gates'\n[role.gates]\nallow = []";
        assert_eq!(gets(narrow), "mirror.test MIRROR");
        assert_eq!(gets("setup = true\nceiling = ['a.test']"), "a.test MIRROR MODEL");
    }

    #[test]
    fn a_new_command_host_or_secret_for_setup_widens() {
        for (old, new) in [
            ("'make'", "'make all'"),
            ("'no.test']\n", "'no.test', 'b.test']\n"),
            ("hosts = ['mirror.test']", "hosts = ['mirror.test', 'a.test']"),
            ("setup_secrets = ['MIRROR']", ""),
        ] {
            let (start, end) = FILE.rsplit_once(old).unwrap();
            let changed = Policy::parse(&format!("{start}{new}{end}")).unwrap();
            assert!(Diff::between(&Policy::parse(FILE).unwrap(), &changed).widens(), "{new}");
        }
    }

    #[test]
    fn a_secret_that_is_not_declared_and_hosts_with_no_command_are_refused() {
        let cause = |text: String| Policy::parse(&text).unwrap_err().invalid.cause;
        assert!(cause(FILE.replace("['MIRROR']", "['MIROR']")).contains("no secret \"MIROR\""));
        assert!(cause(FILE.replace("setup = 'make'", "")).contains("no command"));
    }
}
