## The CUDA generator, with its packer and its templates.
