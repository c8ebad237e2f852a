//! Authenticated calls to Nova and Neutron.

use std::sync::Arc;

use nodeaddr_core::{
    Calls, CloudError, Context, ErrorKind,
    http::{self, Reply},
    renewing::Renewing,
};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;

use super::keystone::{Keystone, Session};
use crate::config::{global::Global, tls};

pub struct Client {
    http: reqwest::Client,
    keystone: Keystone,
    session: Renewing<Session>,
}

impl Client {
    /// `None` means that an error was reported.
    pub fn configure(context: &Context<'_>, global: &Global) -> Option<Self> {
        let keystone = Keystone::configure(context.config, global);
        let tls = tls::read(context, global).map_err(|error| global.report(context.config, error)).ok()?;
        let http = http::client(context.environment, &tls).map_err(|why| context.config.error(why)).ok()?;
        Some(Self { http, keystone: keystone?, session: Renewing::default() })
    }

    pub async fn session(&self, calls: &Calls) -> Result<Arc<Session>, CloudError> {
        self.session.get(|| calls.run_now("login", self.keystone.log_in(&self.http))).await
    }

    /// Sends a request with the token, logging in again once if the token is refused.
    pub async fn call<T>(
        &self,
        calls: &Calls,
        operation: &'static str,
        request: impl Fn(&reqwest::Client, &Session) -> RequestBuilder,
        read: impl FnOnce(Reply) -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let send = async |session: &Session| {
            let request = request(&self.http, session).header("X-Auth-Token", session.token.clone());
            http::send(request.header("Accept", "application/json")).await
        };
        let call = async {
            let session = self.session(calls).await?;
            let mut reply = send(&session).await?;
            if reply.status == StatusCode::UNAUTHORIZED {
                self.session.discard(&session);
                reply = send(&*self.session(calls).await?).await?;
            }
            read(checked(reply)?)
        };
        calls.run(operation, call).await
    }
}

/// Turns an error reply into an error. Only the services' own shapes can mean "not found".
fn checked(reply: Reply) -> Result<Reply, CloudError> {
    if reply.status.is_success() {
        return Ok(reply);
    }
    let body: Value = reply.json().unwrap_or_default();
    let fault = body.as_object().and_then(|body| body.iter().next());
    let mut error = reply.failure(fault.and_then(|(_, fault)| fault["message"].as_str()));
    let own_shape = fault.is_some_and(|(name, _)| name == "itemNotFound" || name == "NeutronError");
    if reply.status == StatusCode::NOT_FOUND && own_shape {
        error.kind = ErrorKind::NotFound;
    }
    Err(error)
}
