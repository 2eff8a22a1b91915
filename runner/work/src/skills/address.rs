//! This module parses the address of a repository that offers skills.

use anyhow::{Result, bail};
use ringwall_base::error::Failure;

#[derive(Debug, Default, PartialEq)]
pub(super) struct SourceAddress {
    pub(super) url: String,
    pub(super) reference: Option<String>,
    pub(super) under: String,
}

impl SourceAddress {
    /// Parses a git URL, perhaps with `#REF`, or the address of a folder's page on GitHub or
    /// GitLab.
    pub(super) fn parse(location: &str) -> Result<SourceAddress> {
        if !location.contains(':') {
            bail!(
                Failure::usage(format!("there is no folder {location:?}"))
                    .hint("name a folder, or a repository by its whole URL")
            );
        }
        let (url, reference) =
            location.rsplit_once('#').map_or((location, None), |(a, b)| (a, Some(b)));
        let page = ["/-/tree/", "/tree/"].iter().find_map(|mark| url.split_once(mark));
        Ok(match page.filter(|(top, _)| top.starts_with("http") && top.matches('/').count() > 3) {
            Some((url, rest)) => {
                let rest = rest.split('?').next().unwrap_or(rest);
                let (reference, under) = rest.split_once('/').unwrap_or((rest, ""));
                let under = under.trim_end_matches('/').into();
                SourceAddress { url: url.into(), reference: Some(reference.into()), under }
            }
            None => SourceAddress {
                url: url.into(),
                reference: reference.map(Into::into),
                under: "".into(),
            },
        })
    }
}

/// Returns a URL in a form that can be shown and committed.
pub(super) fn without_login(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return text.to_owned() };
    if url.scheme() == "file" {
        return url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    }
    url.set_query(None);
    // A token is often given as the user name. Over ssh the user name is needed, and is no secret.
    let _ = url.set_password(None);
    if url.scheme() != "ssh" {
        let _ = url.set_username("");
    }
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pages_address_gives_its_repository_and_a_login_is_not_kept() {
        for (location, url, reference, under) in [
            ("git@a.test:o/r.git#v1", "git@a.test:o/r.git", Some("v1"), ""),
            (
                "https://a.test/o/r/tree/main/skills/x/",
                "https://a.test/o/r",
                Some("main"),
                "skills/x",
            ),
            (
                "https://a.test/o/g/r/-/tree/v2?ref_type=tags",
                "https://a.test/o/g/r",
                Some("v2"),
                "",
            ),
            ("https://a.test/o/tree/", "https://a.test/o/tree/", None, ""),
        ] {
            let wanted = SourceAddress {
                url: url.into(),
                reference: reference.map(Into::into),
                under: under.into(),
            };
            assert_eq!(SourceAddress::parse(location).unwrap(), wanted);
        }
        assert_eq!(without_login("https://token:x@a.test/r?token=y"), "https://a.test/r");
        assert_eq!(without_login("file:///home/pat/skills/"), "skills");
        assert_eq!(without_login("ssh://git@a.test/r"), "ssh://git@a.test/r");
    }
}
