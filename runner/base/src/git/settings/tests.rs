use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::git::sample::Sample;

/// Reads the settings of `sample` for a user whose home is the sample's folder `home`.
fn read(sample: &Sample, variables: &[(&str, &str)]) -> Result<GitSettings> {
    let top = sample.repository.top();
    let home = top.join("home").display().to_string();
    let global = format!("{home}/.gitconfig");
    let fixed = [("HOME", &*home), ("GIT_CONFIG_GLOBAL", &global), ("GIT_CONFIG_NOSYSTEM", "1")];
    let env = fixed.iter().chain(variables).map(|&(name, value)| (name.into(), value.into()));
    GitSettings::read(top, &env.collect())
}

#[test]
fn the_value_in_effect_crosses_and_the_file_systems_keys_stay_apart() {
    let sample = Sample::new();
    sample.write("home/.gitconfig", "[user]\nemail = home@lab.test\n[core]\nautoCRLF\npager = x\n");
    let settings = read(&sample, &[("GIT_COMMITTER_NAME", "Robot"), ("EMAIL", "no@lab.test")]);
    let settings = settings.unwrap();
    assert_eq!(
        settings.pairs(),
        [
            ("user.name", "Sample"),
            ("user.email", "sample@lab.test"),
            ("committer.name", "Robot"),
            ("core.autocrlf", "true")
        ]
    );
    assert!(settings.file_system_pairs().contains(&("core.fileMode", "true")));
    let sources = ["core.autocrlf", "user.email", "committer.name"].map(|key| settings.source(key));
    assert_eq!(
        sources,
        [SettingSource::Global, SettingSource::Repository, SettingSource::Elsewhere].map(Some)
    );
}

#[test]
fn a_file_of_patterns_is_read_unless_an_agent_could_have_named_a_secret() {
    let sample = Sample::new();
    sample.write("home/.config/git/ignore", "default");
    sample.write("home/mine", "chosen");
    sample.write("home/.gitignore_work", "work");
    let ignore = || read(&sample, &[]).map(|read| (read.ignore, read.withheld.len())).unwrap();
    assert_eq!(ignore(), (b"default".into(), 0));

    sample.write("home/.gitconfig", "[core]\nexcludesFile = ~/mine\n");
    assert_eq!(ignore(), (b"chosen".into(), 0));
    symlink("mine", sample.repository.top().join("home/link-ignore")).unwrap();
    sample.write("home/.gitconfig", "[core]\nexcludesFile = ~/link-ignore\n");
    assert_eq!(ignore(), (Vec::new(), 1));

    for (path, expected) in [("~/mine", ("", 1)), ("~/.gitignore_work", ("work", 0))] {
        sample.git(&format!("config core.excludesFile {path}"));
        assert_eq!(ignore(), (expected.0.into(), expected.1), "{path}");
    }
    sample.git("config core.excludesFile /dev/null");
    assert_eq!(ignore(), (Vec::new(), 0));
}

#[test]
fn settings_that_git_rejects_and_a_file_past_the_limit_are_errors() {
    let sample = Sample::new();
    sample.write("home/.config/git/attributes", "");
    let path = sample.repository.top().join("home/.config/git/attributes");
    let file = fs::File::create(path).unwrap();
    file.set_len(PATTERN_FILE_BYTES).unwrap();
    assert_eq!(read(&sample, &[]).unwrap().attributes().len() as u64, PATTERN_FILE_BYTES);
    let error = || read(&sample, &[]).err().unwrap().to_string();
    file.set_len(PATTERN_FILE_BYTES + 1).unwrap();
    assert!(error().contains("larger than 1 MiB"));
    sample.write("home/.gitconfig", "[user\n");
    assert!(error().contains("home/.gitconfig"));
}
