//! A bare OpenStack client, which shares no code with nodeaddr's.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{ensure_isolated, http_client};

/// What `seed.py` made.
#[derive(Deserialize)]
pub struct Seed {
    pub keystone: String,
    pub nova: String,
    pub neutron: String,
    pub region: String,
    pub password: String,
    pub flavor: String,
    pub image: String,
    pub public: String,
    pub private: String,
    pub backend: String,
}

impl Seed {
    pub fn read() -> Result<Self> {
        ensure_isolated()?;
        let path = std::env::var("OPENSTACK_SEED").context("OPENSTACK_SEED is unset; use tests/interop/run")?;
        Ok(serde_json::from_slice(&std::fs::read(path)?)?)
    }
}

/// A user logged in to the project of the same name.
pub struct Session {
    pub user: String,
    pub project: String,
    pub token: String,
    http: reqwest::Client,
}

impl Session {
    pub async fn log_in(seed: &Seed, name: &str) -> Result<Self> {
        let domain = json!({"id": "default"});
        let user = json!({"name": name, "domain": domain, "password": seed.password});
        let auth = json!({"auth": {"identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"name": name, "domain": domain}}}});
        let http = http_client()?;
        let reply = http.post(format!("{}/auth/tokens", seed.keystone)).json(&auth).send().await?.error_for_status()?;
        let token = reply.headers().get("x-subject-token").context("no token")?.to_str()?.to_owned();
        let body = &reply.json::<Value>().await?["token"];
        Ok(Self { user: text(&body["user"]["id"]), project: text(&body["project"]["id"]), token, http })
    }

    pub async fn send(&self, method: Method, url: &str, body: Value) -> Result<Value> {
        let request = self.http.request(method.clone(), url).header("x-auth-token", &self.token);
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await?;
        let (status, body) = (reply.status(), reply.text().await?);
        ensure!(status.is_success(), "{method} {url}: {status} {body}");
        Ok(serde_json::from_str(&body).unwrap_or_default())
    }

    pub async fn get(&self, url: &str) -> Result<Value> {
        self.send(Method::GET, url, Value::Null).await
    }

    pub async fn create(&self, base: &str, kind: &str, object: Value) -> Result<Value> {
        Ok(self.send(Method::POST, &format!("{base}/{kind}s"), json!({kind: object})).await?[kind].take())
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
