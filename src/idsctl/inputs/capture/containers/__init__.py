"""pcap and pcapng: finding the frames in a stream of bytes."""
