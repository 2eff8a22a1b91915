//! Measures reading a policy, with many rules and with a tenth of them. The time should grow in
//! proportion to the file.

use std::hint::black_box;
use std::time::Instant;

use ringwall_policy::Policy;
use ringwall_policy::diff::Diff;

use crate::Size;
use crate::table::Better::Less;
use crate::table::compare;

pub(crate) fn run(size: Size) {
    let mut subjects = [("20,000 rules", 20_000), ("2,000 rules", 2000)]
        .map(|(name, rules)| (name, files(size.of(rules))));
    let columns = [
        ("Reading rules with upload_limit, ms", Less),
        ("Reading ports of one host, ms", Less),
        ("Reading a role's share, under a ceiling and denials, ms", Less),
    ];
    compare(size, &mut subjects, 1, columns, |files| {
        files.each_ref().map(|file| {
            let started = Instant::now();
            let policy = Policy::parse_snapshot(file).unwrap();
            assert!(!policy.allowed_entries().is_empty());
            black_box(Diff::between(&Policy::default(), &policy));
            started.elapsed().as_secs_f64() * 1e3
        })
    });
}

fn files(rules: usize) -> [String; 3] {
    let each = |form: fn(usize) -> String| (0..rules).map(form).collect::<Vec<_>>();
    let limited =
        each(|index| format!("[[network.rule]]\nhost = 'h{index}.test'\nupload_limit = '1 MiB'\n"));
    let ports = each(|index| format!("tcp://a.test:{}", 1000 + index));
    let hosts = each(|index| format!("h{index}.test"));
    let denied = each(|index| format!("no{index}.test"));
    [
        limited.concat(),
        format!("network.allow = {ports:?}"),
        format!(
            "network = {{ allow = {hosts:?}, deny = {denied:?} }}\nrole.reviewer.allow = {hosts:?}\n\
             snapshot = {{ role = 'reviewer', ceiling = {hosts:?} }}"
        ),
    ]
    .map(|body| format!("version = 1\n{body}"))
}
