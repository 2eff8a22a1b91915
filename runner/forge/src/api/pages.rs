//! This module reads whole lists, in each of the ways in which services split them into pages.

use std::sync::PoisonError;

use anyhow::Result;
use ringwall_base::error::Failure;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Client;

/// This many pages hold at least 25,000 issues or comments. A longer list means that the server is
/// in a loop.
pub const MAX_PAGES: u32 = 500;

impl Client {
    /// Reads every page of a list, by following its `Link` headers.
    pub fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.list_in(path, |page: Vec<T>| page)
    }

    /// Reads every page of a list whose pages are objects. `members` takes the items out of a page.
    pub fn list_in<P: DeserializeOwned, T>(
        &self,
        path: &str,
        members: impl Fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut url = self.url(path)?;
        let mut all = Vec::new();
        let asked = url.query_pairs().find(|(name, _)| name == "per_page");
        let page_size: usize = asked.and_then(|(_, size)| size.parse().ok()).unwrap_or(0);
        for _ in 0..MAX_PAGES {
            let response = self.read(url.clone())?;
            let page = members(self.parse(&response)?);
            let may_be_full = page.len() >= page_size;
            all.extend(page);
            let Some(next) = response.next_page() else {
                // An ETag does not cover `Link`, so a full last page keeps its tag when another
                // page is added. Such a page must not be remembered.
                if may_be_full {
                    self.remembered
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .remove(&response.url);
                }
                return Ok(all);
            };
            // Only the link's query is used, so a link cannot lead the token elsewhere. Behind a
            // reverse proxy, links also often name a host that only the server knows.
            url.set_query(next.query());
        }
        Err(self.endless())
    }

    /// Reads every page of a list that has numbered pages and no links. It allows for a server
    /// that:
    ///
    /// - sends shorter pages than were asked for;
    /// - ignores the page number, and sends everything each time;
    /// - removes what the token must not see after paging, so that a page in the middle is empty.
    pub fn list_by_number<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let mut last = Vec::new();
        let mut longest_page = 1;
        for number in 1..=MAX_PAGES {
            let mut url = self.url(path)?;
            url.query_pairs_mut()
                .append_pair("limit", "50")
                .append_pair("page", &number.to_string());
            let response = self.read(url)?;
            let page = self.parse::<Option<Vec<T>>>(&response)?.unwrap_or_default();
            longest_page = longest_page.max(page.len());
            let total = response.header("x-total-count").and_then(|count| count.parse().ok());
            let has_more = number as usize * longest_page < total.unwrap_or(0);
            let is_past_end = if page.is_empty() { !has_more } else { response.body == last };
            if is_past_end {
                return Ok(all);
            }
            all.extend(page);
            last = response.body;
        }
        Err(self.endless())
    }

    /// Reads every node of a GraphQL connection. The query must take its cursor as `$after`.
    pub fn nodes(
        &self,
        path: &str,
        query: &str,
        mut variables: Value,
        connection: impl Fn(&Value) -> Option<&Value>,
    ) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let data = self.query(path, query, variables.clone())?;
            let page = connection(&data).unwrap_or(&Value::Null);
            all.extend(page["nodes"].as_array().into_iter().flatten().cloned());
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(all);
            }
            variables["after"] = page["pageInfo"]["endCursor"].clone();
        }
        Err(self.endless())
    }

    pub fn endless(&self) -> anyhow::Error {
        Failure::system(format!("{} sent more than {MAX_PAGES} pages of one list", self.name))
            .into()
    }
}
