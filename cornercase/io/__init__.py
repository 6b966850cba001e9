"""Read and write pictures, video, COCO files and lists."""
