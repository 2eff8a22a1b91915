use super::*;

fn site() -> Site {
    Site {
        kind: ForgeKind::Gitea,
        url: "https://git.test/".parse().unwrap(),
        repository: "acme/app".into(),
        remote: "origin".into(),
        trust: HostTrust::Named,
    }
}

#[test]
fn each_way_to_write_a_remote_gives_its_forge_and_repository() {
    for (remote, front, repository) in [
        ("git@github.com:acme/app.git", "https://github.com/", "acme/app"),
        ("ssh://git@ssh.github.com:443/acme/app", "https://github.com/", "acme/app"),
        ("https://me:secret@GitHub.com/acme/app.git/", "https://github.com/", "acme/app"),
        ("git@gitlab.com:acme/web/app.js.git", "https://gitlab.com/", "acme/web/app.js"),
        ("https://lab.test/gitlab/a/b/app.git", "https://lab.test/gitlab/", "a/b/app"),
        ("git@lab.test:gitlab/app.git", "https://lab.test/gitlab/", "gitlab/app"),
    ] {
        let servers = [("https://lab.test/gitlab/".parse().unwrap(), ForgeKind::GitLab)];
        let address = RemoteAddress::parse(remote).unwrap();
        let (url, kind) = address.place(&servers).unwrap();
        assert_eq!((url.as_str(), &*address.repository(&url, kind)), (front, repository));
    }
    for path in ["/srv/app.git", "../app", "./a:b", "file:///srv/app"] {
        assert_eq!(RemoteAddress::parse(path), None, "{path}");
    }
    assert_eq!(named(&"https://github.com.a.test".parse().unwrap(), &[]), None);
}

#[test]
fn a_company_s_token_is_not_for_the_public_service() {
    let servers = [(site().url, ForgeKind::Gitea)];
    let public = "https://codeberg.org".parse().unwrap();
    assert!(is_rivalled(&public, ForgeKind::Gitea, &servers));
    assert!(!is_rivalled(&public, ForgeKind::Gitea, &[]));
    assert!(!is_rivalled(&public, ForgeKind::GitLab, &servers));
    assert!(!is_rivalled(&site().url, ForgeKind::Gitea, &servers));
}

#[test]
fn only_a_link_to_this_forge_is_read() {
    let own = Some(("acme/app".to_owned(), 7));
    assert_eq!(site().link("https://git.test/acme/app/issues/7#issuecomment-1"), own);
    assert_eq!(site().link("https://git.test/acme/app/-/merge_requests/7/diffs"), own);
    for link in [
        "https://git.test.a.test/acme/app/issues/7",
        "https://git.test@a.test/acme/app/issues/7",
        "https://git.test:8443/acme/app/issues/7",
        "https://git.test/acme/app%2F..%2Fx/issues/7",
        "https://git.test/acme/app",
    ] {
        assert_eq!(site().link(link), None, "{link}");
    }
}
