//! These tests follow the links between pages, and from pages to the code.

use std::path::Path;

use ringwall_lab::repository;

use super::page::Page;

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, anchor) =
        link.split_once('#').map_or((link, None), |parts| (parts.0, Some(parts.1)));
    let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    repository().join(&target).exists()
        && anchor
            .is_none_or(|anchor| Page::read(target).anchors.iter().any(|known| known == anchor))
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let local = page.links.iter().filter(|link| !link.contains(':'));
        let lost = local.filter(|link| !leads_somewhere(&page, link));
        broken.extend(lost.map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");

    let readme = Page::read("README.md");
    assert!(leads_somewhere(&readme, "docs/policy.md#networkrule"));
    assert!(!leads_somewhere(&readme, "docs/policy.md#no-such-heading"));
    assert!(!leads_somewhere(&readme, "docs/no-such-page.md"));
}

#[test]
fn the_readme_lists_each_page() {
    let links = Page::read("README.md").links;
    for page in Page::all().iter().filter(|page| page.path.starts_with("docs")) {
        assert!(links.iter().any(|link| Path::new(link) == page.path), "{}", page.path.display());
    }
}
