//! Connections to the API server that go silent, as when its VIP moves.

use nodeaddr_lab::wait;

use crate::support::*;

/// The promised 45 s, and as much again for a busy machine. One more dead connection for each attempt would not fit.
const PATIENCE: Duration = Duration::from_secs(90);

#[tokio::test]
async fn a_node_that_joins_after_the_silence_is_initialized() -> Result<()> {
    let lab = lab(Kind::OpenStack).await?;
    let proxy = Proxy::start(lab.plane.address()).await?;
    // Writes side by side fill the pool with connections that are about to die.
    lab.join_many(16).await?;
    let controller = lab.quick().through(&proxy).spawn().await?;
    lab.all_initialized().await?;
    assert!(proxy.connections() > 4, "only {} connections", proxy.connections());

    proxy.silence_open_connections();
    let instance = lab.join("late").await?;
    let initialized = wait::within(PATIENCE, "the late Node's initialization", async || {
        ensure!(lab.nodes.get(&instance.name).await?.is_initialized(), "it is tainted");
        Ok(())
    });
    initialized.await.with_context(|| lab.logs())?;
    assert_mentions(controller.log(), &["cannot watch the Nodes"]);
    assert!(controller.metric("nodeaddr_watch_errors_total").await? > 0.0);
    Ok(())
}
