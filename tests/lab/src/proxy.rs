//! A TCP proxy that stands for the network between two programs, and can break.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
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
    /// Nothing passes, not even a close, on the connections numbered below this.
    Silent(usize),
}

impl Link {
    fn passes_requests(self, connection: usize) -> bool {
        !matches!(self, Self::Silent(open) if connection < open)
    }

    fn passes_replies(self, connection: usize) -> bool {
        !matches!(self, Self::Silent(open) | Self::Lagging(open) if connection < open)
    }
}

/// The head of each `CONNECT` request.
type Tunnels = Arc<Mutex<Vec<String>>>;

pub struct Proxy {
    address: SocketAddr,
    link: watch::Sender<Link>,
    connections: Arc<AtomicUsize>,
    tunnels: Option<Tunnels>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(target: SocketAddr) -> Result<Self> {
        Self::listen(target, None).await
    }

    /// An HTTP proxy for `HTTPS_PROXY`. Whatever a `CONNECT` asks for, it leads to `target`.
    pub async fn start_tunnel(target: SocketAddr) -> Result<Self> {
        Self::listen(target, Some(Tunnels::default())).await
    }

    async fn listen(target: SocketAddr, tunnels: Option<Tunnels>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let (link, state) = watch::channel(Link::Up);
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = connections.clone();
        let heads = tunnels.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let number = counter.fetch_add(1, Ordering::SeqCst);
                relays.spawn(relay(client, target, number, state.clone(), heads.clone()));
                while relays.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, link, connections, tunnels, _task: AbortOnDropHandle::new(task) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections clients have opened so far.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// The head of each `CONNECT` request so far.
    pub fn tunnels(&self) -> Vec<String> {
        self.tunnels.as_ref().map(|heads| heads.lock().clone()).unwrap_or_default()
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

    /// Lets nothing more pass on the connections that are open now, as when a VIP moves. New ones work.
    pub fn silence_open_connections(&self) {
        self.link.send_replace(Link::Silent(self.connections()));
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
    tunnels: Option<Tunnels>,
) -> io::Result<()> {
    if let Some(tunnels) = tunnels {
        let head = read_head(&mut client).await?;
        tunnels.lock().push(head);
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    }
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    let requests = pass(from_client, to_server, link.clone(), |link| link.passes_requests(number));
    let replies = pass(from_server, to_client, link.clone(), |link| link.passes_replies(number));
    tokio::select! {
        biased;
        _ = link.wait_for(|link| *link == Link::Cut) => {}
        result = requests => return result,
        result = replies => return result,
    }
    client.set_zero_linger()
}

async fn read_head(client: &mut TcpStream) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    Ok(head)
}

/// Copies until `from` ends. Its data and its end wait while the link is not open.
async fn pass(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut link: watch::Receiver<Link>,
    is_open: impl Fn(&Link) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        let _ = link.wait_for(&is_open).await;
        match read? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}
