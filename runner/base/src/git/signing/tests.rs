use super::*;
use crate::git::sample::Sample;

fn signing_off(sample: &Sample) -> Repository {
    sample.repository.clone().with_signing(&Forge { signoff: true, ..Forge::default() })
}

/// Stores a commit that no ref has, with `rest` after its tree and parents.
fn store(sample: &Sample, parents: &[&Commit], rest: &[u8]) -> Commit {
    let tree = sample.git("rev-parse HEAD^{tree}");
    let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
    let people =
        "author Boss <boss@lab.test> 1000 +0130\ncommitter Boss <boss@lab.test> 1000 +0130";
    let bytes = [format!("tree {tree}\n{parents}{people}\n").as_bytes(), rest].concat();
    let write = sample.repository.git(["hash-object", "-t", "commit", "-w", "--stdin"]);
    write.input(bytes).text().unwrap().parse().unwrap()
}

fn bytes(sample: &Sample, commit: &Commit) -> Vec<u8> {
    sample.repository.git(["cat-file", "commit", commit.as_str()]).bytes().unwrap()
}

#[test]
fn a_copy_keeps_the_bytes_of_its_message() {
    let sample = Sample::new();
    let start = sample.repository.head().unwrap();
    let cases: [(&[u8], &str, &[u8]); 5] = [
        (b"", "", b"Caf\xc3\xa9 \n\n# so\n"),
        (b"encoding KOI8-R\n", "KOI8-R", b"\xc4\xc1\n"),
        (b"", "ISO-8859-1", b"Caf\xe9\n"),
        (b"", "ISO-8859-1", b"\xef\xbf\xbf\n"),
        (b"encoding I approve\n", "", b"It\n"),
    ];
    for (header, encoding, message) in cases {
        let tip = store(&sample, &[&start], &[header, b"\n", message].concat());
        let copy = bytes(&sample, &signing_off(&sample).sign_new(&start, &tip).unwrap());
        let text = String::from_utf8_lossy(&copy);
        let declared = text.lines().find_map(|line| line.strip_prefix("encoding "));
        assert_eq!(declared.unwrap_or_default(), encoding);
        let end = [b"\n\n", message, b"\nSigned-off-by: Sample <sample@lab.test>\n"].concat();
        assert!(copy.ends_with(&end), "{}", copy.escape_ascii());
    }
}

#[test]
fn a_copy_has_only_the_parents_that_git_sees_and_what_a_ref_has_is_not_copied() {
    let sample = Sample::new();
    let start = sample.repository.head().unwrap();
    let pushed = store(&sample, &[&start], b"\nTheirs\n");
    sample.git(&format!("update-ref refs/remotes/origin/theirs {pushed}"));
    let own = store(&sample, &[&start], format!("parent {pushed}\n\nOwn\n").as_bytes());
    let tip = store(&sample, &[&own, &pushed], b"\nMerge\n");
    assert_eq!(sample.repository.sign_new(&start, &tip).unwrap(), tip);

    let copy = signing_off(&sample).sign_new(&start, &tip).unwrap();
    assert_eq!(sample.git(&format!("rev-parse {copy}^2")), pushed.as_str());
    let first = sample.git(&format!("log -1 --date=raw --format=%P,%an,%cn,%ad,%s {copy}^1"));
    assert_eq!(first, format!("{start},Sample,Sample,1000 +0130,Own"));
}
