//! A TCP proxy that stands for the network between two programs, and can break.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Cut,
    /// Replies are held on the connections numbered below this.
    Lagging(usize),
}

pub struct Proxy {
    address: SocketAddr,
    link: watch::Sender<Link>,
    connections: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(target: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let (link, state) = watch::channel(Link::Up);
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = connections.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let number = counter.fetch_add(1, Ordering::SeqCst);
                relays.spawn(relay(client, target, number, state.clone()));
                while relays.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, link, connections, _task: AbortOnDropHandle::new(task) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections clients have opened so far.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// Resets every connection, and each new one.
    pub fn cut(&self) {
        self.link.send_replace(Link::Cut);
    }

    /// Holds back what the server sends on the connections that are open now. A client's watch
    /// goes stale, while its requests still arrive.
    pub fn hold_replies(&self) {
        self.link.send_replace(Link::Lagging(self.connections()));
    }

    pub fn restore(&self) {
        self.link.send_replace(Link::Up);
    }
}

async fn relay(
    mut client: TcpStream,
    target: SocketAddr,
    number: usize,
    mut link: watch::Receiver<Link>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let mut lag = link.clone();
    let replies = async {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = from_server.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            let _ = lag.wait_for(|link| !matches!(link, Link::Lagging(open) if number < *open)).await;
            to_client.write_all(&buffer[..length]).await?;
        }
    };
    tokio::select! {
        biased;
        _ = link.wait_for(|link| *link == Link::Cut) => {}
        result = io::copy(&mut from_client, &mut to_server) => return result.map(drop),
        result = replies => return result,
    }
    client.set_zero_linger()
}
