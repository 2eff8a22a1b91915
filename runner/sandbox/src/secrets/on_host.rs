//! This module describes an OAuth login whose tokens stay on this machine, and reads and writes the
//! harness's file of it. The agent gets a file of the same shape, with placeholders.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use ringwall_protocol::page::placeholder;
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// A token is refreshed this long before it ends, or half-way through a shorter life.
const MARGIN: SignedDuration = SignedDuration::from_hours(1);

/// The stored file says under this key when its next refresh is due.
const DUE_KEY: &str = "ringwall_refresh_due";

/// A placeholder ends in the year 2100, and says that it was refreshed then, so that the harness
/// never tries to refresh it.
const NEVER: Timestamp = Timestamp::constant(4_102_444_800, 0);

/// This is the path of keys to one value in a JSON file.
type Place = Vec<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OnHost {
    /// The access token is a secret of this name.
    pub(super) secret: String,
    pub(super) token_url: String,
    /// The harness takes another `token_url` from this variable, and so does the runner.
    pub(super) token_url_variable: Option<String>,
    /// A refresh sends these beside the token, as JSON unless it `is_form`.
    fields: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) is_form: bool,
    /// The harness's file has these values at these places.
    access_token: Place,
    refresh_token: Place,
    id_token: Option<Place>,
    refreshed_at: Option<Place>,
    /// The agent's file has these values of the real one, and these claims of its id token.
    #[serde(default)]
    shown: Vec<Place>,
    #[serde(default)]
    shown_claims: Vec<Place>,
}

impl OnHost {
    pub(super) fn access_token<'a>(&self, login: &'a Json) -> Option<&'a str> {
        get(login, &self.access_token)?.as_str().filter(|token| !token.is_empty())
    }

    /// Returns when `login` must be refreshed. That is never, if nothing says when its token ends.
    pub(super) fn due(&self, login: &Json) -> Timestamp {
        let Some(token) = self.access_token(login) else { return Timestamp::MIN };
        let noted = login[DUE_KEY].as_str().and_then(|due| due.parse().ok());
        noted.or_else(|| end_of(token)?.checked_sub(MARGIN).ok()).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn refreshed_at(&self, login: &Json) -> Option<Timestamp> {
        get(login, self.refreshed_at.as_ref()?)?.as_str()?.parse().ok()
    }

    /// Returns the fields of the request that refreshes `login` (RFC 6749, section 6).
    pub(super) fn refresh_request(&self, login: &Json) -> Result<BTreeMap<String, String>> {
        let token = get(login, &self.refresh_token).and_then(Json::as_str);
        let mut fields = self.fields.clone();
        fields.insert("grant_type".into(), "refresh_token".into());
        fields.insert("refresh_token".into(), token.context("it has no refresh token")?.into());
        Ok(fields)
    }

    /// Puts the tokens of the server's `answer` into `login`.
    pub(super) fn take_answer(
        &self,
        login: &mut Json,
        answer: &Json,
        now: Timestamp,
    ) -> Result<()> {
        let token = answer["access_token"].as_str().context("the answer has no access token")?;
        let places = [("access_token", &self.access_token), ("refresh_token", &self.refresh_token)];
        for (key, place) in
            places.into_iter().chain(self.id_token.iter().map(|id| ("id_token", id)))
        {
            if answer[key].is_string() {
                set(login, place, answer[key].clone());
            }
        }
        self.refreshed_at.iter().for_each(|place| set(login, place, json!(now)));
        // The server's clock may differ from this machine's, so a length of life counts first.
        let life = answer["expires_in"].as_i64().map(SignedDuration::from_secs);
        let life = life.or_else(|| Some(end_of(token)?.duration_since(now)));
        let wait = life.filter(SignedDuration::is_positive).map(|life| life - MARGIN.min(life / 2));
        let due = wait.and_then(|wait| now.checked_add(wait).ok()).unwrap_or(NEVER);
        set(login, &[DUE_KEY.to_owned()], json!(due));
        Ok(())
    }

    /// Returns the text that the agent holds in place of the access token.
    pub(super) fn placeholder(&self) -> String {
        self.unsigned_token(json!({}))
    }

    /// Returns the file that the agent gets. It has only what the description names.
    pub(super) fn agents_file(&self, login: &Json) -> Json {
        let mut file = only(login, &self.shown);
        set(&mut file, &self.access_token, self.placeholder().into());
        set(&mut file, &self.refresh_token, placeholder(&self.secret, None).into());
        if let Some(place) = &self.id_token {
            let real =
                get(login, place).and_then(Json::as_str).and_then(claims).unwrap_or_default();
            set(&mut file, place, self.unsigned_token(only(&real, &self.shown_claims)).into());
        }
        self.refreshed_at.iter().for_each(|place| set(&mut file, place, json!(NEVER)));
        file
    }

    /// Makes a JWT that a harness can read, and that no server would take.
    fn unsigned_token(&self, mut claims: Json) -> String {
        claims["exp"] = NEVER.as_second().into();
        let [head, claims] = [json!({ "alg": "none" }), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        format!("{head}.{claims}.{}", placeholder(&self.secret, None))
    }
}

fn claims(token: &str) -> Option<Json> {
    let encoded = token.split('.').nth(1)?.trim_end_matches('=');
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
}

fn end_of(token: &str) -> Option<Timestamp> {
    Timestamp::from_second(claims(token)?["exp"].as_i64()?).ok()
}

fn only(file: &Json, places: &[Place]) -> Json {
    let mut part = json!({});
    for place in places {
        get(file, place).into_iter().for_each(|value| set(&mut part, place, value.clone()));
    }
    part
}

fn get<'a>(file: &'a Json, place: &[String]) -> Option<&'a Json> {
    place.iter().try_fold(file, |value, key| value.get(key))
}

fn set(file: &mut Json, place: &[String], value: Json) {
    *place.iter().fold(file, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    }) = value;
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Another harness's login needs no code: this one has a flat file, opaque tokens and a form.
    const OTHER: &str = "secret = 'OTHER'\ntoken_url = 'https://a.test/token'\nis_form = true\n\
        fields = { client_id = 'app' }\naccess_token = ['access']\nrefresh_token = ['refresh']\n\
        shown = [['scope']]";

    #[test]
    fn a_described_login_is_refreshed_in_time_and_shown_without_its_tokens() {
        let other: OnHost = toml_edit::de::from_str(OTHER).unwrap();
        let mut login = json!({ "refresh": "real-1", "scope": "all", "api_key": "real-2" });
        assert_eq!(other.due(&login), Timestamp::MIN);
        assert_eq!(other.refresh_request(&login).unwrap()["refresh_token"], "real-1");

        let now = Timestamp::UNIX_EPOCH;
        for (life, due) in [(600, 300), (86_400, 82_800)] {
            let answer = json!({ "access_token": "real-3", "expires_in": life });
            other.take_answer(&mut login, &answer, now).unwrap();
            assert_eq!(other.due(&login).as_second(), due);
        }
        assert_eq!(
            (other.access_token(&login), &login["refresh"]),
            (Some("real-3"), &json!("real-1"))
        );
        let file = other.agents_file(&login);
        assert_eq!((&file["scope"], &file["access"]), (&json!("all"), &json!(other.placeholder())));
        assert!(!file.to_string().contains("real-"), "{file}");
    }
}
